//! Faults that can be injected into a node.

/// A fault of a chain's JSON-RPC node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RpcFault {
    /// No fault.
    #[default]
    None,
    /// The node closes the connection without a response.
    Down,
    /// The node returns HTTP 429 with `Retry-After: 0`, and then recovers.
    RateLimited {
        /// The number of HTTP requests to reject. A batch counts as one.
        next_calls: usize,
    },
    /// EVM only: the node rejects an `eth_getLogs` range over `max_blocks` with error -32614.
    LogRange {
        /// The maximum number of blocks in one query.
        max_blocks: u64,
    },
    /// The node's head and finalized block lag behind the chain's.
    Lagging {
        /// The lag, in blocks or slots.
        blocks: u64,
    },
    /// The node returns empty results, not errors, for transactions, receipts, logs and signatures. On EVM, reading
    /// state more than 128 blocks old is an error.
    Pruned,
    /// The node reports the mainnet's chain id or genesis hash.
    WrongChain,
    /// The node returns 200 with HTML, as a captive portal does.
    Garbage,
}

impl RpcFault {
    /// The head that the node reports.
    pub(super) fn visible_head(self, head: u64) -> u64 {
        match self {
            RpcFault::Lagging { blocks } => head.saturating_sub(blocks),
            _ => head,
        }
    }
}

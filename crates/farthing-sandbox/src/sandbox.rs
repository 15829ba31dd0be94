//! Starts the chains, nodes and sellers, and provides the API that tests and demos use to control them.

use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::chains::Chains;
use crate::facilitator::Facilitator;
use crate::rpc::{Node, RpcFault};
use crate::selling::{RecordedRequest, RequestLog};
use crate::server::{run_blocking, serve};
use crate::{Chain, Protocol, SellerRoute, sellers};

/// Two chains, a node for each, and sellers, all on loopback. Dropping it stops its servers.
pub struct Sandbox {
    chains: Arc<Chains>,
    facilitator: Arc<Facilitator>,
    log: Arc<RequestLog>,
    sellers_address: SocketAddr,
    catalogue: SocketAddr,
    evm: Endpoint,
    solana: Endpoint,
    _stop_on_drop: DropGuard,
}

struct Endpoint {
    node: Arc<Node>,
    address: SocketAddr,
}

impl Endpoint {
    async fn start(chain: Chain, chains: &Arc<Chains>, stop: &CancellationToken) -> Result<Endpoint> {
        let node = Arc::new(Node::new(chain, chains.clone()));
        Ok(Endpoint { address: serve(node.clone().router(), stop).await?, node })
    }
}

impl Sandbox {
    /// Starts a sandbox on free ports of 127.0.0.1, on the caller's tokio runtime.
    pub async fn start() -> Result<Sandbox> {
        let stop = CancellationToken::new();
        let stop_on_drop = stop.clone().drop_guard();
        let chains = Arc::new(run_blocking(Chains::new).await?);
        let facilitator = Arc::new(Facilitator::new(chains.clone())?);
        let log = Arc::new(RequestLog::default());
        let (router, catalogue) = sellers::build_router(facilitator.clone(), log.clone());
        let sellers_address = serve(router, &stop).await?;
        Ok(Sandbox {
            sellers_address,
            catalogue: serve(catalogue.router(&format!("http://{sellers_address}")), &stop).await?,
            evm: Endpoint::start(Chain::Evm, &chains, &stop).await?,
            solana: Endpoint::start(Chain::Solana, &chains, &stop).await?,
            chains,
            facilitator,
            log,
            _stop_on_drop: stop_on_drop,
        })
    }

    /// The URL of `path` at the sellers' origin. The path `/` lists the services.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.sellers_address)
    }

    /// The base URL of a facilitator that lists the x402 sellers at `/discovery/resources`.
    pub fn catalogue_url(&self) -> String {
        format!("http://{}", self.catalogue)
    }

    /// The route of the seller with `behaviour` that accepts `protocol` on one of its [chains](Protocol::chains).
    ///
    /// | Behaviour | Payment | Response to a paid request |
    /// |---|---|---|
    /// | `honest` | settled | the resource |
    /// | `slow` | settled after `?ms=` (1000) | the resource |
    /// | `settle-then-500` | settled | a 500, or over MCP an error result |
    /// | `settle-then-402` | settled | a new challenge |
    /// | `settle-then-drop` | settled | a closed connection |
    /// | `settle-then-hang` | settled | none |
    /// | `keep` | stored for [`Sandbox::settle_all`] | as `settle-then-500` |
    /// | `lie-settled` | not settled | the resource, and a receipt for a nonexistent transaction |
    /// | `price-jump` | not settled | a new challenge, at twice the price |
    /// | `understates` (only [`Protocol::Upto`]) | the ceiling is settled | the resource, and a receipt for less |
    ///
    /// The URL for any other behaviour or chain returns 404.
    pub fn get_route(&self, protocol: Protocol, chain: Chain, behaviour: &str) -> SellerRoute {
        SellerRoute {
            url: self.url(&protocol.route_path(chain, behaviour)),
            tool: protocol.tool_name().map(str::to_owned),
        }
    }

    /// The sellers' host and port.
    pub fn host(&self) -> String {
        self.sellers_address.to_string()
    }

    /// The URL of the chain's JSON-RPC node.
    pub fn rpc_url(&self, chain: Chain) -> String {
        format!("http://{}", self.endpoint(chain).address)
    }

    /// Both networks with their nodes: `base-sepolia=URL,solana-devnet=URL`.
    pub fn networks_setting(&self) -> String {
        Chain::ALL.map(|chain| format!("{}={}", chain.network_name(), self.rpc_url(chain))).join(",")
    }

    /// The address that the sellers are paid at. On Solana it has a token account.
    pub fn pay_to(&self, chain: Chain) -> String {
        self.facilitator.pay_to(chain)
    }

    /// Mints USDC to `address`, and finalizes that transaction and all earlier ones on `chain`.
    pub fn fund(&self, chain: Chain, address: &str, amount_atomic: u64) -> Result<()> {
        match chain {
            Chain::Evm => self.chains.evm.lock().mint(parse_address(address)?, amount_atomic),
            Chain::Solana => self.chains.solana.lock().mint(parse_address(address)?, amount_atomic),
        }
    }

    /// Sends one native coin to `address`, and finalizes like [`Sandbox::fund`].
    pub fn fund_gas(&self, chain: Chain, address: &str) -> Result<()> {
        match chain {
            Chain::Evm => self.chains.evm.lock().send_native_coin(parse_address(address)?),
            Chain::Solana => self.chains.solana.lock().send_native_coin(parse_address(address)?),
        }
    }

    /// The current balance of `address` in atomic USDC, unaffected by RPC faults.
    pub fn get_balance(&self, chain: Chain, address: &str) -> Result<u64> {
        match chain {
            Chain::Evm => self.chains.evm.lock().get_usdc_balance(parse_address(address)?),
            Chain::Solana => Ok(self.chains.solana.lock().get_usdc_balance(parse_address(address)?)),
        }
    }

    /// Permit2's allowance from `address` in atomic USDC, saturating at `u64::MAX`.
    pub fn get_permit2_allowance(&self, address: &str) -> Result<u64> {
        self.chains.evm.lock().get_permit2_allowance(parse_address(address)?)
    }

    /// Finalizes all included transactions. Time does not advance, so no payment expires.
    pub fn finalize(&self) {
        self.chains.finalize();
    }

    /// Advances both chains by `seconds`, including their finalized blocks.
    ///
    /// The offset is permanent, so an EVM authorization dated by the system clock may already be expired when signed.
    pub fn advance(&self, seconds: u64) {
        self.chains.advance(seconds);
    }

    /// The last 10,000 requests to the sellers, oldest first.
    pub fn list_requests(&self) -> Vec<RecordedRequest> {
        self.log.list_requests()
    }

    /// Submits every payment that any seller has received, as a malicious seller could, and returns how many settled.
    ///
    /// The facilitator's checks are skipped, so only the chain can reject. An `upto` payment settles for its ceiling.
    pub fn settle_all(&self) -> usize {
        self.log.list_payloads().iter().filter(|payload| self.facilitator.force_settle(payload)).count()
    }

    /// Sets the fault of `chain`'s node for later requests. The sellers are not affected.
    pub fn set_rpc_fault(&self, chain: Chain, fault: RpcFault) {
        self.endpoint(chain).node.set_fault(fault);
    }

    /// The number of calls to `chain`'s node, including failed ones. Each call in a batch counts.
    pub fn get_rpc_call_count(&self, chain: Chain) -> usize {
        self.endpoint(chain).node.call_count()
    }

    fn endpoint(&self, chain: Chain) -> &Endpoint {
        match chain {
            Chain::Evm => &self.evm,
            Chain::Solana => &self.solana,
        }
    }
}

fn parse_address<Address: FromStr>(address: &str) -> Result<Address> {
    address.parse().ok().with_context(|| format!("invalid address for this chain: {address}"))
}

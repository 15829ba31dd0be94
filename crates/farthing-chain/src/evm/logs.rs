//! Log queries with an adaptive block range, since an endpoint's limit is undocumented and variable.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering;

use alloy_primitives::{Address, U64};
use serde_json::{Value, json};

use super::node::{LOG_SPAN, Log, Node};
use crate::{Error, Result};

/// Many endpoints accept more, but respond slowly.
pub(super) const MAX_LOG_SPAN: u64 = 4 * LOG_SPAN;
const MIN_LOG_SPAN: u64 = 5;

impl Node {
    /// The logs of the USDC contract in `blocks`.
    pub async fn get_token_logs(&self, topics: &Value, blocks: RangeInclusive<u64>) -> Result<Vec<Log>> {
        self.get_logs(self.token, topics, blocks).await
    }

    /// The logs of `emitter` in `blocks`. An RPC error halves the range, and each success widens it by 1/16.
    pub async fn get_logs(&self, emitter: Address, topics: &Value, blocks: RangeInclusive<u64>) -> Result<Vec<Log>> {
        let (mut from, last) = blocks.into_inner();
        let mut span = self.log_span.load(Ordering::Relaxed);
        let mut logs = Vec::new();
        while from <= last {
            let to = from.saturating_add(span - 1).min(last);
            let filter =
                json!({ "address": emitter, "topics": topics, "fromBlock": U64::from(from), "toBlock": U64::from(to) });
            match self.rpc.call_throttled::<Vec<Log>>("eth_getLogs", json!([filter])).await {
                Ok(found) => {
                    logs.extend(found.into_iter().filter(|log| log.is_from(emitter)));
                    if to == last {
                        break;
                    }
                    (from, span) = (to + 1, (span + span.div_ceil(16)).min(MAX_LOG_SPAN));
                    self.log_span.fetch_max(span, Ordering::Relaxed);
                }
                Err(Error::RpcError { .. }) if to - from >= MIN_LOG_SPAN => {
                    span = (to - from).div_ceil(2);
                    // A lagging node rejects the newest block in a range of any width.
                    if to < last {
                        self.log_span.store(span, Ordering::Relaxed);
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(logs)
    }
}

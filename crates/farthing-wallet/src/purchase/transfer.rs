//! Broadcasts a transfer's stored transaction, and polls until it is included or the call is cancelled.

use std::time::Duration;

use farthing_chain::Error;
use farthing_core::retry::SendOutcome;
use tokio::time::sleep;

use super::Purchase;
use crate::{Result, outbox};

const POLL_INTERVAL: Duration = Duration::from_millis(400);
const POLLS_PER_REBROADCAST: usize = 5;

impl Purchase {
    pub(super) async fn send_transfer(&mut self) -> Result<SendOutcome> {
        for poll_count in 0.. {
            // The first broadcast leaves earlier nonces to their own calls. Their processes may have died since.
            let failure = match poll_count % POLLS_PER_REBROADCAST {
                0 => self.broadcast(poll_count > 0).await?,
                _ => None,
            };
            self.query_settlement().await?;
            if !self.is_pending() {
                break;
            }
            if let Some(error) = failure {
                self.explanation = Some(match &error {
                    Error::Reverted => "The transaction reverted. Its authorization stays valid for 10 minutes, after which a repeat sends a new one.".into(),
                    _ => format!("The broadcast failed, and is retried: {error}."),
                });
                // This stores the explanation for a caller that times out. A rebroadcast needs no lease.
                self.release_lease().await;
                if error == Error::Reverted {
                    break;
                }
            }
            if self.run_unless_cancelled(sleep(POLL_INTERVAL)).await.is_err() {
                break;
            }
        }
        Ok(SendOutcome::Broadcast)
    }

    /// Returns why this purchase's transaction was not accepted.
    async fn broadcast(&self, includes_earlier_nonces: bool) -> Result<Option<Error>> {
        let (account, Some(payment)) = (&self.agent.account, &self.payment) else { return Ok(None) };
        let Some(chain) = account.wallet.chain(payment.terms.network) else { return Ok(None) };
        let pending = outbox::list_pending_transactions(account, chain, &payment.payer).await?;
        let Some(index) = pending.iter().position(|(payment_id, _)| payment_id == payment.id()) else {
            return Ok(None);
        };
        let broadcast = async {
            for (_, earlier) in
                pending[..index].iter().filter(|(_, other)| includes_earlier_nonces && other.nonce.is_some())
            {
                chain.broadcast(earlier).await.ok();
            }
            chain.broadcast(&pending[index].1).await.err()
        };
        Ok(account.wallet.closing.run_until_cancelled(broadcast).await.flatten())
    }
}

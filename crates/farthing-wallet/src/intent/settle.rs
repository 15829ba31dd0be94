//! Binds transactions to intents. One intent has one hash, and each transfer in a mined transaction serves one intent.

use std::time::Duration;

use farthing_chain::{Chain, Inspection};
use farthing_core::outcome::Rejection;
use farthing_core::time::HOUR;
use farthing_core::{Family, Reason, Timestamp};
use farthing_protocol::parse_transaction_id;
use farthing_store::{AccountTx, Durability, StoreError, intents};

use super::{Intent, IntentState};
use crate::{Account, Error, Result, Wallet};

const RPC_TIMEOUT: Duration = Duration::from_secs(8);
const FIRST_CHECK_DELAY: Duration = Duration::from_secs(2);
const INTENT_BATCH_SIZE: usize = 50;

impl Account {
    pub async fn submit_transfer(&self, id: &str, hash: &str) -> Result<Intent> {
        let (mut intent, hash) = (self.get_intent(id).await?, read_hash(hash)?);
        // Bound before the chain is asked, so that the user is not invited to sign again meanwhile, or after a crash.
        if intent.state == IntentState::Ready {
            intent = self.bind(&intent, &hash, Inspection::NoReceipt).await?;
        }
        if intent.transaction_hash.as_ref() != Some(&hash) {
            return Err(hash_conflict_error().into());
        }
        self.check(intent).await
    }

    /// Replaces a hash that has no receipt, after a typo or a wallet's "speed up", with a mined transaction that matches.
    pub async fn rebind_transfer(&self, id: &str, hash: &str) -> Result<Intent> {
        let (intent, hash) = (self.get_intent(id).await?, read_hash(hash)?);
        let Some(bound) = intent.transaction_hash.clone().filter(|bound| *bound != hash) else {
            return self.submit_transfer(id, &hash).await;
        };
        if intent.state != IntentState::Unknown
            || !matches!(self.inspect(&intent, &bound).await?, Inspection::NoReceipt | Inspection::Mismatch)
        {
            return Err(
                Rejection::new(Reason::HashConflict, "The bound transaction has been mined, so it stays.").into()
            );
        }
        match self.inspect(&intent, &hash).await? {
            Inspection::NoReceipt => {
                Err(Rejection::invalid("the new hash", "it is not mined; wait until it is").into())
            }
            Inspection::Mismatch => Err(mismatch_error().into()),
            inspection => self.bind(&intent, &hash, inspection).await,
        }
    }

    /// Asks the chain about the bound hash. An RPC that fails gives no verdict.
    async fn check(&self, intent: Intent) -> Result<Intent> {
        let Some(hash) = intent.transaction_hash.clone().filter(|_| intent.state == IntentState::Unknown) else {
            return Ok(intent);
        };
        match self.inspect(&intent, &hash).await {
            Err(_) | Ok(Inspection::NoReceipt | Inspection::NotFinal) => Ok(intent),
            Ok(inspection) => self.bind(&intent, &hash, inspection).await,
        }
    }

    async fn inspect(&self, intent: &Intent, hash: &str) -> Result<Inspection> {
        let (transfers, expected) = (self.wallet.user_transfers(intent.network)?, super::to_user_transfer(intent));
        let result = tokio::time::timeout(
            RPC_TIMEOUT.min(self.wallet.settings.wait),
            transfers.inspect_transaction(&expected, hash),
        )
        .await;
        let message = format!("The RPC of {} gives no answer. Try again later.", intent.network);
        Ok(result.ok().and_then(std::result::Result::ok).ok_or_else(|| Rejection::new(Reason::Unreachable, message))?)
    }

    /// Records what `hash` is, unless the intent has moved on from `basis`. Then it is returned as it stands.
    async fn bind(&self, basis: &Intent, hash: &str, inspection: Inspection) -> Result<Intent> {
        let (account, basis, hash, now) = (self.id, basis.clone(), hash.to_owned(), self.wallet.now());
        // One transaction can hold several transfers, and each serves one intent.
        let transfer_count = match inspection {
            Inspection::Finalized { transfer_count, .. } => transfer_count,
            Inspection::Reverted { .. } => 1,
            _ => 0,
        };
        let Intent { network, payer, recipient, amount, .. } = &basis;
        let name =
            format!("{} {} {hash} {payer} {recipient} {}", self.wallet.settings.workspace, network.id, amount.atomic());
        let write = move |tx: &mut AccountTx<'_>| {
            let mut intent = intents::get(tx, account, &basis.id)?.unwrap_or_else(|| basis.clone());
            if (intent.state, &intent.transaction_hash) != (basis.state, &basis.transaction_hash) {
                return Ok(Ok(intent));
            }
            let mut unused_transfer = None;
            for transfer in (0..transfer_count).map(|ordinal| format!("{name} {ordinal}")) {
                if intents::find_served(tx, &transfer)?.is_none() {
                    unused_transfer = Some(transfer);
                    break;
                }
            }
            let rejection = match inspection {
                _ if transfer_count > 0 && unused_transfer.is_none() => Some(hash_in_use_error()),
                Inspection::Mismatch => Some(mismatch_error()),
                _ => None,
            };
            (intent.state, intent.block_number) = match inspection {
                // A refused replacement leaves the old hash bound.
                _ if rejection.is_some() && intent.transaction_hash.as_ref() != Some(&hash) => {
                    return Ok(rejection.map_or(Ok(intent), Err));
                }
                _ if rejection.is_some() => (IntentState::Ready, None),
                Inspection::Finalized { block, .. } => (IntentState::Committed, Some(block)),
                Inspection::Reverted { block } => (IntentState::FailedSafe, Some(block)),
                _ => (IntentState::Unknown, None),
            };
            intent.transaction_hash = rejection.is_none().then_some(hash);
            let check_at = (intent.state == IntentState::Unknown).then_some(now + FIRST_CHECK_DELAY);
            intents::update(tx, &intent, check_at, unused_transfer.as_deref())?;
            Ok(rejection.map_or(Ok(intent), Err))
        };
        match self.wallet.store.with_account(account, Durability::Synced, write).await {
            // Another account's intent took it in the same instant.
            Err(StoreError::Duplicate) => Err(hash_in_use_error().into()),
            written => Ok(written??),
        }
    }
}

impl Wallet {
    /// Finishes the intents on one chain whose check is due by `time`.
    pub(crate) async fn reconcile_intents(&self, chain: &dyn Chain, time: Timestamp) -> Result<()> {
        let (workspace, network) = (self.settings.workspace.clone(), chain.network());
        for (account, intent) in
            self.store.read(move |db| intents::list_due(db, &workspace, network, time, INTENT_BATCH_SIZE)).await?
        {
            let (id, now) = (intent.id.clone(), self.now());
            let next = now + (now.since(intent.created_at) / 8).clamp(FIRST_CHECK_DELAY, HOUR);
            if self
                .store
                .write(Durability::Buffered, move |db| intents::claim_check(db, account, &id, time, next))
                .await?
            {
                match self.get_account_by_id(account).await?.check(intent).await {
                    Ok(_) | Err(Error::Rejected(_)) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }
}

fn read_hash(typed: &str) -> std::result::Result<String, Rejection> {
    parse_transaction_id(Family::Evm, typed.trim())
        .ok_or_else(|| Rejection::invalid("transaction_hash", "expected 0x and 64 hex digits"))
}

fn hash_conflict_error() -> Rejection {
    Rejection::new(
        Reason::HashConflict,
        "This intent has another hash. Submit that one again; if it was a mistake, the owner can rebind it.",
    )
}

fn hash_in_use_error() -> Rejection {
    Rejection::new(
        Reason::HashInUse,
        "The transfer in this transaction has already served another intent. This one needs a transfer of its own.",
    )
}

fn mismatch_error() -> Rejection {
    Rejection::new(
        Reason::TransactionMismatch,
        "The chain shows this transaction to be another transfer, or one from before the intent. Check the hash.",
    )
}

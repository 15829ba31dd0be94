//! An intent as callers see it.

use farthing_core::Usdc;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Intent, IntentState};

#[derive(Clone, Debug, Serialize)]
pub struct IntentReport {
    pub request_key: String,
    pub business_intent_id: String,
    pub state: IntentState,
    pub next_action: &'static str,
    pub replayed: bool,
    payer: Value,
    pub recipient: String,
    pub amount_usdc: Usdc,
    amount_atomic: String,
    asset: &'static str,
    pub network: &'static str,
    /// What to sign. Only while it is ready, so that nobody is invited to sign twice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transaction: Option<Value>,
    /// A path until [`IntentReport::link_from`] has given it an origin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settlement: Option<Value>,
}

impl IntentReport {
    pub fn new(intent: &Intent, replayed: bool) -> Self {
        let (network, is_ready) = (intent.network, intent.state == IntentState::Ready);
        let chain_id = network.evm.map(|token| token.chain_id);
        let transaction = || json!({ "chain_id": chain_id, "from": intent.payer, "to": network.usdc, "data": super::encode_calldata(intent), "value": "0x0" });
        let settlement = |hash: &String| json!({ "transaction_hash": hash, "block_number": intent.block_number, "explorer_url": network.explorer_url(hash) });
        Self {
            request_key: intent.request_key.clone(),
            business_intent_id: intent.id.clone(),
            state: intent.state,
            next_action: match intent.state {
                IntentState::Ready => "SIGN",
                IntentState::Unknown => "CHECK_STATUS",
                IntentState::Committed => "VIEW_PROOF",
                IntentState::FailedSafe => "FIX_REQUEST",
            },
            replayed,
            payer: json!({ "wallet_address": intent.payer }),
            recipient: intent.recipient.clone(),
            amount_usdc: intent.amount,
            amount_atomic: intent.amount.atomic().to_string(),
            asset: network.usdc,
            network: network.id,
            transaction: is_ready.then(transaction),
            signing_url: is_ready.then(|| format!("/transfers/{}", intent.id)),
            settlement: intent
                .transaction_hash
                .as_ref()
                .filter(|_| intent.state == IntentState::Committed)
                .map(settlement),
        }
    }

    /// Makes the link absolute.
    pub fn link_from(&mut self, origin: &str) {
        self.signing_url.iter_mut().for_each(|path| path.insert_str(0, origin));
    }
}

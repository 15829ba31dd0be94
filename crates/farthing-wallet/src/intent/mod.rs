//! Transfers that the user signs. farthing prepares the exact transaction and proves it, and never holds that key.
//!
//! ```text
//! READY ──hash──► UNKNOWN ──final receipt──► COMMITTED, or FAILED_SAFE if it reverted
//!   ▲                │
//!   └─another transfer┘
//! ```

mod settle;
mod view;

use farthing_chain::{UserTransfer, UserTransfers};
use farthing_core::outcome::Rejection;
use farthing_core::time::DAY;
use farthing_core::{Network, Reason, Timestamp, Usdc};
use farthing_protocol::parse_typed_address;
use farthing_store::intents::{Intent, IntentState};
use farthing_store::{AccountTx, Db, Durability, intents};

pub use self::view::IntentReport;
use crate::purchase::{check_request_key, key_conflict_error};
use crate::target::check_amount;
use crate::{Account, Agent, Result, Wallet};

const ID_PREFIX: &str = "intent_";
const DEFAULT_NETWORK: &str = "arc-testnet";
const MAX_PURPOSE_CHARS: usize = 500;
/// The most intents that one agent can leave unfinished in a day.
const MAX_UNFINISHED: usize = 100;

/// A transfer as its caller has written it.
#[derive(Clone, Debug)]
pub struct IntentOrder {
    pub request_key: String,
    pub payer_wallet: String,
    pub recipient: String,
    pub amount: Usdc,
    pub purpose: String,
    /// Any enabled EVM network; `arc-testnet` unless given.
    pub network: Option<String>,
}

/// The call of USDC that makes `intent`'s transfer, in hex.
pub fn encode_calldata(intent: &Intent) -> String {
    to_user_transfer(intent).calldata()
}

fn to_user_transfer(intent: &Intent) -> UserTransfer {
    UserTransfer {
        payer: intent.payer.clone(),
        recipient: intent.recipient.clone(),
        amount: intent.amount,
        after_block: intent.after_block,
    }
}

fn is_same_order(left: &Intent, right: &Intent) -> bool {
    (left.network, &left.payer, &left.recipient, left.amount, &left.purpose)
        == (right.network, &right.payer, &right.recipient, right.amount, &right.purpose)
}

impl Wallet {
    fn user_transfers(&self, network: &Network) -> Result<&dyn UserTransfers> {
        let transfers = self.chain(network).and_then(|chain| chain.get_user_transfers());
        Ok(transfers
            .ok_or_else(|| Rejection::invalid("network", format!("{network} is not an enabled EVM network")))?)
    }
}

impl Agent {
    /// Creates the intent, or replays the one that has this request key.
    pub async fn prepare_transfer(&self, order: IntentOrder) -> Result<IntentReport> {
        let mut requested = self.read_order(order)?;
        let (wallet, account) = (self.wallet(), self.account.id);
        let existing = {
            let (agent, key) = (requested.agent.clone(), requested.request_key.clone());
            move |db: &mut dyn Db| intents::find_by_request_key(db, account, &agent, &key)
        };
        let intent = match wallet.store.read(existing.clone()).await? {
            Some(intent) => intent,
            None => {
                let head = tokio::time::timeout(
                    wallet.settings.wait,
                    wallet.user_transfers(requested.network)?.get_head_block_number(),
                )
                .await;
                let message = format!(
                    "The RPC of {} gives no answer, so nothing was prepared. Repeat the call later.",
                    requested.network
                );
                requested.after_block = head
                    .ok()
                    .and_then(std::result::Result::ok)
                    .ok_or_else(|| Rejection::new(Reason::Unreachable, message))?;
                let new = requested.clone();
                let create = move |tx: &mut AccountTx<'_>| match existing(tx)? {
                    None if intents::count_unfinished(tx, account, &new.agent, new.created_at - DAY)?
                        < MAX_UNFINISHED =>
                    {
                        intents::create(tx, &new).map(|()| Some(new))
                    }
                    found => Ok(found),
                };
                let message =
                    format!("{MAX_UNFINISHED} of your transfers of the last day are not finished. Finish those first.");
                wallet
                    .store
                    .with_account(account, Durability::Synced, create)
                    .await?
                    .ok_or_else(|| Rejection::new(Reason::TooManyWaiting, message))?
            }
        };
        if !is_same_order(&intent, &requested) {
            return Err(key_conflict_error().into());
        }
        Ok(IntentReport::new(&intent, intent.id != requested.id))
    }

    /// Binds the transaction that the user has sent, and says what the chain shows of it.
    pub async fn submit_transfer(&self, id: &str, hash: &str) -> Result<IntentReport> {
        let before = self.account.find_intent(id, Some(&self.name)).await?;
        let after = self.account.submit_transfer(&before.id, hash).await?;
        Ok(IntentReport::new(&after, before.transaction_hash.is_some()))
    }

    fn read_order(&self, order: IntentOrder) -> Result<Intent> {
        let wallet = self.wallet();
        let which = format!("an EVM one (the default is {DEFAULT_NETWORK})");
        let name = order.network.as_deref().unwrap_or(DEFAULT_NETWORK);
        let network = wallet.find_enabled_network(name, &which, |network| network.evm.is_some())?;
        check_request_key(&order.request_key)?;
        check_amount(order.amount)?;
        let purpose = order.purpose.trim();
        if !(1..=MAX_PURPOSE_CHARS).contains(&purpose.chars().count()) || purpose.contains('\0') {
            return Err(Rejection::invalid(
                "purpose",
                "expected 1 to 500 characters that tell the user what this is for",
            )
            .into());
        }
        let address = |name, typed| parse_typed_address(network, typed).map_err(|why| Rejection::invalid(name, why));
        Ok(Intent {
            id: format!("{ID_PREFIX}{}", hex::encode(rand::random::<[u8; 32]>())),
            agent: self.name.to_string(),
            payer: address("payer_wallet", &order.payer_wallet)?,
            recipient: address("recipient", &order.recipient)?,
            purpose: purpose.into(),
            request_key: order.request_key,
            network,
            amount: order.amount,
            after_block: 0,
            created_at: wallet.now(),
            state: IntentState::Ready,
            transaction_hash: None,
            block_number: None,
            signing_since: None,
        })
    }
}

impl Account {
    /// Any agent's intent.
    pub async fn get_intent(&self, id: &str) -> Result<Intent> {
        self.find_intent(id, None).await
    }

    /// Newest first.
    pub async fn list_intents(&self, limit: usize) -> Result<Vec<Intent>> {
        let account = self.id;
        Ok(self.wallet.store.read(move |db| intents::list_newest(db, account, limit)).await?)
    }

    /// True for exactly one caller, who may then ask a wallet to sign.
    pub async fn begin_signing(&self, id: &str) -> Result<bool> {
        self.mark_signing(id, Some(self.wallet.now())).await
    }

    /// For when the wallet has refused, or has shown nothing.
    pub async fn cancel_signing(&self, id: &str) -> Result<()> {
        self.mark_signing(id, None).await.map(drop)
    }

    async fn mark_signing(&self, id: &str, since: Option<Timestamp>) -> Result<bool> {
        let (account, id) = (self.id, self.get_intent(id).await?.id);
        Ok(self
            .wallet
            .store
            .write(Durability::Synced, move |db| intents::mark_signing(db, account, &id, since))
            .await?)
    }

    async fn find_intent(&self, id: &str, agent: Option<&str>) -> Result<Intent> {
        let (account, id) = (self.id, farthing_core::text::to_single_line(id, 80).to_ascii_lowercase());
        let found = self.wallet.store.read(move |db| intents::get(db, account, &id)).await?;
        let missing = || {
            Rejection::new(
                Reason::NotFound,
                "No intent has this id. Repeat arc_payment with its request_key to get it.",
            )
        };
        Ok(found.filter(|intent| agent.is_none_or(|agent| agent == intent.agent)).ok_or_else(missing)?)
    }
}

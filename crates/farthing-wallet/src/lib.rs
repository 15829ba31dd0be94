//! A wallet that pays for HTTP services in USDC exactly once, within its owner's caps.
//!
//! A [`Wallet`] is one process's connection to the ledger. It has [`Account`]s, each with keys and caps, and an
//! [`Agent`] buys on behalf of one. What an agent may do is on `Agent`, and what only the owner may do is on
//! `Account`.

mod account;
mod acknowledgement;
pub mod audit;
mod background;
mod balances;
mod budget;
mod chain_time;
mod error;
mod history;
pub mod home;
mod intent;
mod master_key;
mod migrate_to_postgres;
mod outbox;
mod policy;
mod purchase;
mod reconcile;
mod report;
mod response;
mod session;
pub mod settings;
mod status;
mod summary;
mod target;
mod wallet;

pub use account::{Account, Agent, Import};
pub use budget::Budget;
pub use error::{Error, Result};
pub use farthing_core::names::{LOCAL_AGENT, OWNER_ACCOUNT};
pub use farthing_http::{AllowedHost, MAX_BODY_BYTES, Request};
pub use farthing_protocol::session::{Claims, Scope};
pub use farthing_signer::Phrase;
pub use farthing_store::accounts::AccountId;
pub use farthing_store::intents::{Intent, IntentState};
pub use farthing_store::sessions::{Session, SessionTerms};
pub use farthing_store::totals::{PurchaseHistory, Total};
pub use farthing_store::{MasterKey, PostgresAddress, StoreError};
pub use history::{History, HistoryQuery, Pruned};
pub use home::Home;
pub use intent::{IntentOrder, IntentReport, encode_calldata};
pub use migrate_to_postgres::move_to_postgres;
pub use purchase::{Access, BrowserDraft, Details, Order, PurchaseReference, RequestPreview};
pub use reconcile::Reconciliation;
pub use report::{Entry, Report};
pub use response::{MAX_RESPONSE_BYTES, Media, PAGE_BYTES, StoredResponse};
pub use session::{SessionList, SessionStatus, verify_session_token};
pub use settings::Settings;
pub use status::{NetworkStatus, Status};
pub use summary::Summary;
pub use target::{PurchaseTarget, ToolCall, Transfer};
pub use wallet::Wallet;

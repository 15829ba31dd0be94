//! Authentication: bearer tokens and OAuth grants for agents, and links and passphrases for owners.
//!
//! Every request looks its token up in the store, so a revocation binds all replicas as soon as it commits.

mod agents;
mod clients;
mod error;
mod grants;
pub mod login;
mod redirect;
mod seeded_bearer;
mod service;
mod tokens;

pub use agents::{AgentSummary, OwnCaps};
pub use clients::{Client, ClientMetadata};
pub use error::{Error, Result};
pub use farthing_store::credentials::agents::{AgentKind, AgentRecord};
pub use farthing_store::credentials::{Scope, Scopes};
pub use farthing_store::secret::Secret;
pub use grants::{ACCESS_LIFETIME, Consent, Proof, TokenRequest, Tokens};
pub use redirect::RedirectUri;
pub use service::{AccountAuth, Auth, AuthConfig};
pub use tokens::Principal;

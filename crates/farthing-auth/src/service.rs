//! The handles on which the operations of this crate are defined.

use std::sync::Arc;

use farthing_http::{AllowedHost, OutboundClient};
use farthing_store::Workspace;
use farthing_store::accounts::AccountId;
use farthing_store::secret::Secret;

/// It holds secrets, so it has no `Debug`.
#[derive(Default)]
pub struct AuthConfig {
    /// `FARTHING_BEARER_TOKEN`.
    pub operator_bearer: Option<Secret>,
    /// `ONESHOT_MCP_BEARER_TOKEN`.
    pub transfers_bearer: Option<Secret>,
    /// The private hosts from which a client's metadata document may be fetched.
    pub allowed_hosts: Vec<AllowedHost>,
}

/// Authentication for one workspace. A handle that is cheap to clone.
#[derive(Clone)]
pub struct Auth {
    pub(crate) workspace: Workspace,
    pub(crate) config: Arc<AuthConfig>,
    pub(crate) http: Arc<OutboundClient>,
}

/// The credentials of one account, for its owner to manage.
#[derive(Clone)]
pub struct AccountAuth {
    pub(crate) auth: Auth,
    pub id: AccountId,
    pub name: String,
}

impl Auth {
    pub fn new(workspace: Workspace, config: AuthConfig) -> Self {
        Self { workspace, http: OutboundClient::new(config.allowed_hosts.clone()).into(), config: config.into() }
    }

    pub fn for_account(&self, id: AccountId, name: &str) -> AccountAuth {
        AccountAuth { auth: self.clone(), id, name: name.into() }
    }
}

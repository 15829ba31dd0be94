//! Builds the services of one process from its wallet.

use farthing_auth::{AccountAuth, Auth, AuthConfig};
use farthing_discovery::{Discovery, DiscoveryConfig};
use farthing_wallet::{Account, Wallet};

const INDEX_DIRECTORY: &str = "search";

/// What the MCP server, the console and the commands call. Clones share the services.
#[derive(Clone)]
pub struct Services {
    pub wallet: Wallet,
    pub auth: Auth,
    pub discovery: Discovery,
}

impl Services {
    /// Does no I/O.
    pub fn new(wallet: &Wallet) -> Self {
        let settings = &wallet.settings;
        let discovery_config = DiscoveryConfig {
            catalogues: settings.catalogues.clone(),
            networks: settings.networks.iter().map(|(network, _)| *network).collect(),
            allowed_hosts: settings.allowed_hosts.clone(),
            wait: settings.wait,
            index_directory: settings.home.file(INDEX_DIRECTORY),
        };
        Self {
            wallet: wallet.clone(),
            auth: create_auth(wallet),
            discovery: Discovery::new(wallet.get_workspace(), discovery_config),
        }
    }

    /// Starts the periodic work of a server. It ends when the wallet closes.
    pub fn start_background_tasks(&self) {
        self.wallet.start_background_tasks();
        self.discovery.refresh_in_background();
    }
}

/// The tokens and logins of `account`.
pub fn get_account_auth(account: &Account) -> AccountAuth {
    create_auth(&account.wallet).for_account(account.id, &account.name)
}

fn create_auth(wallet: &Wallet) -> Auth {
    let settings = &wallet.settings;
    let auth_config = AuthConfig {
        operator_bearer: settings.operator_bearer.clone(),
        transfers_bearer: settings.transfers_bearer.clone(),
        allowed_hosts: settings.allowed_hosts.clone(),
    };
    Auth::new(wallet.get_workspace(), auth_config)
}

//! A sandbox with a temporary home directory.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Json;
use axum::http::StatusCode;
use farthing_core::limits::Limits;
use farthing_core::{Family, Usdc};
use farthing_sandbox::{Chain, Sandbox};
use farthing_wallet::settings::Sources;
use farthing_wallet::{Account, OWNER_ACCOUNT, Settings, Wallet};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A sandbox wallet's initial balance on each chain.
pub const INITIAL_BALANCE: Usdc = Usdc::from_cents(500);

pub struct SandboxHome {
    pub sandbox: Arc<Sandbox>,
    home: TempDir,
}

impl SandboxHome {
    pub async fn start() -> Result<Self> {
        let sandbox_home = Self {
            sandbox: Arc::new(Sandbox::start().await?),
            home: tempfile::Builder::new().prefix("farthing-sandbox-").tempdir()?,
        };
        // So that `--home` is all that another command needs.
        let settings = sandbox_home.get_environment().into_iter().filter(|(name, _)| *name != "FARTHING_HOME");
        std::fs::write(
            sandbox_home.home.path().join("config.toml"),
            toml_edit::Table::from_iter(settings).to_string(),
        )?;
        Ok(sandbox_home)
    }

    /// The settings that point a wallet at the sandbox, as they would at any network.
    pub fn get_environment(&self) -> [(&'static str, String); 4] {
        [
            ("FARTHING_HOME", self.home.path().to_string_lossy().into()),
            ("FARTHING_NETWORKS", self.sandbox.networks_setting()),
            ("FARTHING_ALLOW_HOSTS", self.sandbox.host()),
            ("FARTHING_DISCOVERY_URLS", self.sandbox.catalogue_url()),
        ]
    }

    /// Keeps the user's settings except keys, since a sandbox payment is signed for a real testnet's chain id.
    pub fn load_settings(&self, user_sources: Sources) -> Result<Settings> {
        let sources = self
            .get_environment()
            .into_iter()
            .try_fold(Sources::default(), |sources, (name, value)| sources.with(name, value))?;
        Ok(Settings {
            database: None,
            master_key: None,
            evm_key: None,
            solana_key: None,
            is_sandbox: true,
            ..Settings::load(sources.or(user_sources))?
        })
    }

    /// The owner's account, funded and with spending on.
    pub async fn create_owner(&self, wallet: &Wallet) -> Result<Account> {
        let account = wallet.account(OWNER_ACCOUNT).await?;
        for (chain, family) in [(Chain::Evm, Family::Evm), (Chain::Solana, Family::Solana)] {
            self.sandbox.fund(chain, account.get_address(family), INITIAL_BALANCE.atomic())?;
            self.sandbox.fund_gas(chain, account.get_address(family))?;
        }
        account.change_limits(None, Limits { spend: Some(true), ..Limits::default() }).await?;
        Ok(account)
    }

    /// Starts a faucet that funds any address, and returns the sandbox's connection details.
    pub async fn open_faucet(&self) -> Result<Value> {
        #[derive(serde::Deserialize)]
        struct FaucetRequest {
            network: String,
            address: String,
        }

        let sandbox = self.sandbox.clone();
        let grant = async move |Json(request): Json<FaucetRequest>| {
            let chain = Chain::ALL
                .into_iter()
                .find(|chain| [chain.network_name(), chain.caip2(), chain.slug()].contains(&&*request.network));
            let fund = |chain| {
                sandbox
                    .fund(chain, &request.address, INITIAL_BALANCE.atomic())
                    .and_then(|()| sandbox.fund_gas(chain, &request.address))
            };
            chain
                .context("expected the network base-sepolia or solana-devnet")
                .and_then(fund)
                .map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let faucet = format!("http://{}/", listener.local_addr()?);
        tokio::spawn(axum::serve(listener, axum::Router::new().route("/", axum::routing::post(grant))).into_future());
        Ok(
            json!({ "home": self.home.path(), "networks": self.sandbox.networks_setting(), "url": self.sandbox.url(""), "faucet": faucet }),
        )
    }

    /// The MCP instructions that describe the sandbox.
    pub fn build_instructions(&self) -> String {
        format!(
            "This is a sandbox with play money. find_services finds its sellers, honest and not, and {} lists them all for free. \
             Their addresses change at each start. The owner's commands need `--home {}`.",
            self.sandbox.url("/"),
            self.home.path().display(),
        )
    }
}

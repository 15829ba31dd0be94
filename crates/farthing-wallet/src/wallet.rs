//! One process's connections to the ledger, the chains and the sellers.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use farthing_chain::Chain;
use farthing_core::Network;
use farthing_http::{Clients, OutboundClient};
use farthing_store::accounts::{self, AccountId};
use farthing_store::clock::Clock;
use farthing_store::{Store, Workspace, migrate_to_postgres};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::account::AccountState;
use crate::acknowledgement::PendingDeliveries;
use crate::home::{KEY_FILE, LEDGER_FILE};
use crate::master_key::load_master_key;
use crate::{Error, Home, MasterKey, Result, Settings, StoredResponse};

/// How long a paid request that is on its way may hold up a shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
/// How long the purchases that were then cancelled have to release their leases.
const SHUTDOWN_COMMIT_TIMEOUT: Duration = Duration::from_secs(1);

/// A handle that is cheap to clone.
#[derive(Clone)]
pub struct Wallet(Arc<Shared>);

/// What all accounts in a process share.
pub struct Shared {
    pub settings: Settings,
    pub(crate) store: Store,
    pub(crate) master_key: MasterKey,
    pub(crate) clock: Arc<Clock>,
    pub(crate) sellers: OutboundClient,
    /// In order of preference.
    pub(crate) chains: Vec<Arc<dyn Chain>>,
    pub(crate) accounts: Mutex<HashMap<AccountId, Arc<AccountState>>>,
    pub(crate) pending_deliveries: PendingDeliveries,
    /// Paid responses that the ledger has not accepted yet, by payment id.
    pub(crate) unstored_responses: Mutex<HashMap<String, StoredResponse>>,
    pub(crate) tasks: TaskTracker,
    /// Cancels work that can be resumed later.
    pub(crate) closing: CancellationToken,
    /// Cancels paid requests too.
    pub(crate) closed: CancellationToken,
}

impl Deref for Wallet {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Wallet {
    /// Opens the ledger and checks the master key. It calls no chain.
    pub async fn open(settings: Settings) -> Result<Self> {
        settings.home.create()?;
        let store = match &settings.database {
            Some(address) => Store::postgres(address).await?,
            None => open_sqlite(&settings.home).await?,
        };
        let sellers = OutboundClient::new(settings.allowed_hosts.clone());
        Self::open_with(settings, store, sellers, Clients::new(|builder| builder)).await
    }

    /// Opens a wallet on the given ledger and HTTP clients.
    pub async fn open_with(settings: Settings, store: Store, sellers: OutboundClient, rpcs: Clients) -> Result<Self> {
        let clock = Arc::<Clock>::default();
        clock.synchronize(store.get_time().await?);

        // The key is written before the phrase, so reading in this order never finds a phrase without its key.
        let workspace = settings.workspace.clone();
        let sealed_phrase = store.read(move |db| accounts::find_any_phrase(db, &workspace)).await?;
        let master_key = load_master_key(settings.master_key.clone(), &settings.home, sealed_phrase.as_deref())?;

        let http = Arc::new(rpcs);
        let chains =
            settings.networks.iter().map(|(network, rpc)| farthing_chain::connect(network, rpc.clone(), http.clone()));
        Ok(Self(Arc::new(Shared {
            chains: chains.collect(),
            sellers,
            settings,
            store,
            master_key,
            clock,
            accounts: Mutex::default(),
            pending_deliveries: PendingDeliveries::default(),
            unstored_responses: Mutex::default(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
        })))
    }

    /// Waits up to `SHUTDOWN_GRACE` for purchases in flight. The others can be resumed from the ledger.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        if tokio::time::timeout(SHUTDOWN_GRACE, self.tasks.wait()).await.is_err() {
            self.closed.cancel();
            tokio::time::timeout(SHUTDOWN_COMMIT_TIMEOUT, self.tasks.wait()).await.ok();
        }
        if let Err(error) = self.store.flush().await {
            tracing::warn!("{error}");
        }
    }

    /// Waits for the purchases that are under way, for a process that runs nothing in the background.
    pub async fn wait_for_purchases(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Whether a paid response is only in this process's memory. [`Self::wait_for_purchases`] waits until it is stored.
    pub fn has_unstored_responses(&self) -> bool {
        !self.unstored_responses.lock().is_empty()
    }

    pub fn now(&self) -> farthing_core::Timestamp {
        self.clock.now()
    }

    /// The ledger, for the services that run beside the wallet.
    pub fn get_workspace(&self) -> Workspace {
        Workspace {
            name: self.settings.workspace.as_str().into(),
            store: self.store.clone(),
            clock: self.clock.clone(),
            master_key: self.master_key.clone(),
            tasks: self.tasks.clone(),
            closing: self.closing.clone(),
        }
    }

    pub(crate) fn has_only_testnets(&self) -> bool {
        self.chains.iter().all(|chain| chain.network().testnet)
    }

    /// The chain of an enabled network.
    pub(crate) fn chain(&self, network: &Network) -> Option<&Arc<dyn Chain>> {
        self.chains.iter().find(|chain| chain.network() == network)
    }
}

async fn open_sqlite(home: &Home) -> Result<Store> {
    let file = home.file(LEDGER_FILE);
    // The ledger's tables are created before the key, so a key without them means that a wallet has been lost.
    let store = if !home.file(KEY_FILE).exists() {
        // SQLite gives its side files the mode of the database.
        home.write_once(LEDGER_FILE, b"")?;
        Store::sqlite(&file).await?
    } else if file.exists() {
        Store::open_existing_sqlite(&file).await?
    } else {
        return Err(Error::LedgerMissing(file));
    };
    store.read(migrate_to_postgres::refuse_if_moved).await?;
    Ok(store)
}

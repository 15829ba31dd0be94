//! Wallet processes that share one disk, and their simulated network.

use std::future::pending;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use farthing_core::Timestamp;
use farthing_http::{Clients, Failure, OutboundClient, Transport};
use farthing_store::Store;
use farthing_wallet::settings::Sources;
use farthing_wallet::{Account, OWNER_ACCOUNT, Settings, Wallet};
use futures_util::FutureExt;
use parking_lot::Mutex;
use reqwest::{Request, Response};
use tokio_util::sync::CancellationToken;

use super::chain::NetworkId;
use super::clock::{Millis, SECOND, now, sleep_ms};
use super::disk::{Disk, DiskHandle};
use super::keys::KEYS;
use super::world::World;
use super::{node, seller_handler, wire};

/// No socket is opened: the mock transport handles this origin.
pub const ORIGIN: &str = "http://127.0.0.1:1";
/// The maximum clock skew of a process, in either direction.
pub const MAX_SKEW: Millis = 40 * SECOND;

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let home = tempfile::tempdir().unwrap();
    let given = [
        ("HOME", home.path().to_string_lossy().into()),
        ("MASTER_KEY", "11".repeat(32)),
        ("NETWORKS", format!("base={ORIGIN}/base,solana={ORIGIN}/solana")),
        ("DISCOVERY_URLS", ORIGIN.into()),
        ("ALLOW_HOSTS", "127.0.0.1".into()),
    ];
    let sources =
        given.into_iter().fold(Sources::default(), |sources, (name, value)| sources.with(name, value).unwrap());
    Settings {
        evm_key: Some(KEYS.evm.clone()),
        solana_key: Some(KEYS.solana.clone()),
        ..Settings::load(sources).unwrap()
    }
});

#[derive(Clone)]
pub struct Process {
    pub account: Account,
    /// Once cancelled, the process reaches neither the disk, the network nor its callers.
    pub termination: CancellationToken,
}

impl Process {
    pub fn set_clock(&self, world: &World, skew: Millis) {
        let time = now() - skew + world.random_range(0..2 * skew + 1);
        self.account.wallet.get_workspace().clock.synchronize(Some(Timestamp(time as i64)));
    }
}

pub struct Cluster {
    pub world: World,
    disk: Arc<Disk>,
    pub skew: Millis,
    /// One element for each process that should be running.
    processes: Mutex<Vec<Option<Process>>>,
    pub down_until: AtomicU64,
}

impl Cluster {
    pub fn new(world: World) -> Self {
        let processes = Mutex::new(vec![None; world.random_range(1..4) as usize]);
        let (disk, skew) = (Arc::new(Disk::new(world.clone())), world.choose(&[0, SECOND, MAX_SKEW]));
        Self { world, disk, skew, processes, down_until: AtomicU64::new(0) }
    }

    /// Returns a random process, and restarts it if it has terminated.
    pub async fn get_process(&self) -> Process {
        loop {
            while let Some(wait @ 1..) = self.down_until.load(Ordering::Relaxed).checked_sub(now()) {
                sleep_ms(wait).await;
            }
            let process_index = self.world.random_range(0..self.processes.lock().len() as u64) as usize;
            if let Some(process) =
                self.processes.lock()[process_index].clone().filter(|process| !process.termination.is_cancelled())
            {
                return process;
            }
            let termination = CancellationToken::new();
            if let Some(Ok(process)) = termination.run_until_cancelled(self.start(termination.clone())).await {
                let replaced = self.processes.lock()[process_index].replace(process);
                replaced.inspect(|process| process.termination.cancel());
            }
        }
    }

    async fn start(&self, termination: CancellationToken) -> farthing_wallet::Result<Process> {
        let store = Store::from_database(DiskHandle { disk: self.disk.clone(), termination: termination.clone() });
        let (world, process_termination) = (self.world.clone(), termination.clone());
        let network: Arc<dyn Transport> =
            Arc::new(move |request| exchange(world.clone(), process_termination.clone(), request).boxed());
        let sellers = OutboundClient::with_transport(&network, SETTINGS.allowed_hosts.clone());
        let wallet = Wallet::open_with(SETTINGS.clone(), store, sellers, Clients::with_transport(network)).await?;
        let process = Process { account: wallet.account(OWNER_ACCOUNT).await?, termination };
        process.set_clock(&self.world, self.skew);
        wallet.start_background_tasks();
        Ok(process)
    }

    /// Terminates every process, and blocks restarts for `time`.
    pub fn stop(&self, time: Millis, is_power_cut: bool) {
        self.processes.lock().iter().flatten().for_each(|process| process.termination.cancel());
        self.down_until.fetch_max(now() + time, Ordering::Relaxed);
        if is_power_cut {
            self.disk.cut_power();
        }
    }
}

/// A sent request is served even if its sender terminates.
async fn exchange(world: World, termination: CancellationToken, request: Request) -> Result<Response, Failure> {
    let failure = |cause: &str, not_sent| Failure { cause: cause.into(), not_sent, source: None };
    if termination.is_cancelled() {
        pending::<()>().await;
    }
    if world.should_inject(|faults| faults.network / 2) {
        return Err(failure("connection refused", true));
    }
    let served = tokio::spawn(serve(world.clone(), request));
    if world.should_inject(|faults| faults.crash / 4) {
        world.trace(format_args!("crash with a request in flight"));
        termination.cancel();
    }
    let response = if world.should_inject(|faults| faults.network / 2) { None } else { Some(served.await.unwrap()) };
    if termination.is_cancelled() {
        pending::<()>().await;
    }
    response.map(Response::from).ok_or_else(|| failure("connection reset", false))
}

async fn serve(world: World, request: Request) -> wire::HttpResponse {
    let simulate_latency = || {
        sleep_ms(world.random_range(if world.should_inject(|faults| faults.network / 4) {
            SECOND..9 * SECOND
        } else {
            2..60
        }))
    };
    let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or(b"null");
    let message = serde_json::from_slice(body).unwrap();
    simulate_latency().await;
    let path = request.url().path().trim_start_matches('/');
    let response = match NetworkId::ALL.into_iter().find(|network_id| network_id.network().name == path) {
        Some(network_id) => {
            wire::build_response(200, None, &node::handle_request(&mut world.state(), network_id, &message))
        }
        None => seller_handler::handle_request(&world, path.parse().unwrap(), request.headers(), &message).await,
    };
    simulate_latency().await;
    response
}

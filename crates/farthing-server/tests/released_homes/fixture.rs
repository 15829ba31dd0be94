//! A copy of a stored home, opened at the time of its snapshot.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use farthing_core::Timestamp;
use farthing_http::{Clients, OutboundClient};
use farthing_sandbox::{Chain, Sandbox};
use farthing_store::Store;
use farthing_wallet::settings::Sources;
use farthing_wallet::{
    Access, Account, LOCAL_AGENT, OWNER_ACCOUNT, Order, PurchaseTarget, Request, SessionTerms, Settings, Transfer,
    Wallet,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::transport::{RecordedRequest, Transport};

const INITIAL_BALANCE: u64 = 5_000_000;
const TIMEOUT: Duration = Duration::from_secs(60);
/// Longer than the validity of any stored payment.
pub const EXPIRY: Duration = Duration::from_secs(20 * 60);
/// Fields that hold prose, a server's origin, or a value that changes each second.
const IGNORED_FIELDS: [&str; 8] =
    ["message", "notice", "set_by", "pay_link", "fund_link", "signing_url", "seconds_left", "ttl_bar"];

/// A purchase in `expected.json`.
#[derive(Deserialize)]
pub struct StoredPurchase {
    pub id: String,
    pub order: StoredOrder,
    /// What the released binary showed for `id`.
    pub report: Value,
    /// The request in which the released binary sent its payment.
    pub paid_request: Option<RecordedRequest>,
    /// Of a response that has more than one page.
    pub sha256: Option<String>,
    /// The EVM block in the stored claim.
    pub from_block: Option<u64>,
}

/// The arguments that the released binary was given.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StoredOrder {
    account: Option<String>,
    agent: Option<String>,
    keyless: bool,
    access: Option<String>,
    max_usd: Option<String>,
    pub path: String,
    pub method: Option<String>,
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
    tool: Option<String>,
    network: String,
    pub to: Option<String>,
    usd: String,
    pub memo: Option<String>,
}

impl StoredPurchase {
    pub fn get_amount(&self) -> u64 {
        get_text(&self.report["terms"]["amount_atomic"]).parse().unwrap()
    }

    pub fn get_paid_request(&self) -> &RecordedRequest {
        self.paid_request.as_ref().expect("the purchase has no paid_request")
    }
}

pub struct Fixture {
    pub expected: Value,
    pub purchases: BTreeMap<String, StoredPurchase>,
    pub wallet: Wallet,
    pub owner: Account,
    pub transport: Arc<Transport>,
    _home: TempDir,
}

impl Fixture {
    /// Opens the home of `format`, with new chains on which each of its addresses has `INITIAL_BALANCE` and gas.
    pub async fn open(format: u32) -> Self {
        let source =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../farthing-store/tests/homes/format-{format}"));
        let home = tempfile::tempdir().unwrap();
        for file in ["ledger.db", "master.key"] {
            fs::write(home.path().join(file), fs::read(source.join(file)).unwrap()).unwrap();
        }
        let expected: Value = serde_json::from_slice(&fs::read(source.join("expected.json")).unwrap()).unwrap();
        let purchases = BTreeMap::<String, StoredPurchase>::deserialize(&expected["purchases"]).unwrap();

        let sandbox = Sandbox::start().await.unwrap();
        let snapshot_time = Timestamp(expected["time_ms"].as_i64().unwrap());
        let system_time = Timestamp::default() + SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        sandbox.advance(snapshot_time.since(system_time).as_secs());
        for account in expected["accounts"].as_object().unwrap().values() {
            for chain in Chain::ALL {
                let address = get_text(&account["addresses"][chain.network_name()]);
                sandbox.fund(chain, address, INITIAL_BALANCE).unwrap();
                sandbox.fund_gas(chain, address).unwrap();
            }
        }

        let overrides = [
            ("HOME", home.path().to_string_lossy().into()),
            ("NETWORKS", sandbox.networks_setting()),
            // The stored catalogue is not due for a refresh, so its URL is only a key.
            ("DISCOVERY_URLS", get_text(&expected["catalogue"]).into()),
            ("ALLOW_HOSTS", "127.0.0.1".into()),
        ];
        let sources =
            overrides.into_iter().fold(Sources::default(), |sources, (name, value)| sources.with(name, value).unwrap());
        let settings = Settings { wait: TIMEOUT, ..Settings::load(sources).unwrap() };
        let payee = get_text(&purchases["pending-eip3009"].report["terms"]["pay_to"]);
        let transport = Transport::new(sandbox, payee);
        let sellers = OutboundClient::with_transport(&transport.serve_sellers(), settings.allowed_hosts.clone());
        let store = Store::sqlite(&home.path().join("ledger.db")).await.unwrap();
        let nodes = Clients::with_transport(transport.serve_nodes());
        let wallet = Wallet::open_with(settings, store, sellers, nodes).await.unwrap();
        wallet.get_workspace().clock.synchronize(Some(snapshot_time));
        let owner = wallet.account(OWNER_ACCOUNT).await.unwrap();
        Self { expected, purchases, wallet, owner, transport, _home: home }
    }

    /// Advances the clocks of the wallet and of the sandbox's chains.
    pub fn advance_time(&self, duration: Duration) {
        self.transport.sandbox.advance(duration.as_secs());
        self.wallet.get_workspace().clock.synchronize(Some(self.wallet.now() + duration));
    }

    /// The account that made the purchase `name`.
    pub async fn get_account(&self, name: &str) -> Account {
        self.wallet.account(self.purchases[name].order.account.as_deref().unwrap_or(OWNER_ACCOUNT)).await.unwrap()
    }

    /// The order that the released binary was given for the purchase `name`.
    pub fn build_order(&self, name: &str) -> Order {
        let stored = &self.purchases[name].order;
        let target = match &stored.to {
            Some(to) => PurchaseTarget::Transfer(
                Transfer::new(
                    &self.owner.agent(LOCAL_AGENT),
                    &stored.network,
                    to,
                    stored.usd.parse().unwrap(),
                    stored.memo.clone(),
                )
                .unwrap(),
            ),
            None => {
                let (url, body) = (self.build_url(&stored.path), stored.body.clone().map(String::into_bytes));
                let request = Request::new(&url, stored.method.as_deref(), &stored.headers, body).unwrap();
                PurchaseTarget::new(request, stored.tool.as_deref()).unwrap()
            }
        };
        Order {
            request_key: (!stored.keyless).then(|| name.to_owned()),
            max_usd: stored.max_usd.as_ref().map(|amount| amount.parse().unwrap()),
            access: if stored.access.as_deref() == Some("pay") { Access::Pay } else { Access::ReuseOrPay },
            ..Order::new(target)
        }
    }

    /// The URL of `path` at the origin that the sellers had when the home was written.
    pub fn build_url(&self, path: &str) -> String {
        format!("{}{path}", get_text(&self.expected["origin"]))
    }

    /// Repeats the call of the purchase `name` unchanged, and returns its report.
    pub async fn repeat_purchase(&self, name: &str) -> Value {
        self.submit_order(name, self.build_order(name)).await
    }

    /// Submits `order` as the agent that made the purchase `name`, and returns its report.
    pub async fn submit_order(&self, name: &str, order: Order) -> Value {
        let stored = &self.purchases[name].order;
        let agent = self.get_account(name).await.agent(stored.agent.as_deref().unwrap_or(LOCAL_AGENT));
        to_json(match stored.access.as_deref() {
            Some("session") => agent.start_session(order, SessionTerms::default()).await,
            _ => agent.purchase(order).await,
        })
    }

    pub async fn approve_purchase(&self, name: &str) -> Value {
        to_json(self.owner.approve(&self.purchases[name].id, TIMEOUT).await)
    }

    pub async fn get_report(&self, name: &str) -> Value {
        to_json(self.get_account(name).await.get_payment(&self.purchases[name].id, 0).await)
    }

    /// The atomic USDC that the payer of the purchase `name` has spent on the sandbox's chain.
    pub fn get_spent(&self, name: &str) -> u64 {
        let payment = &self.purchases[name].report["payment"];
        let chain = Chain::ALL.into_iter().find(|chain| payment["network"] == chain.caip2()).unwrap();
        INITIAL_BALANCE - self.transport.sandbox.get_balance(chain, get_text(&payment["payer"])).unwrap()
    }

    /// Finalizes the sandbox's chains and reconciles the ledger.
    pub async fn reconcile_payments(&self) {
        self.transport.sandbox.finalize();
        self.wallet.reconcile().await.unwrap();
    }

    /// Asserts that the chain has proven `state` for the purchase `name`.
    pub async fn assert_verified(&self, name: &str, state: &str) {
        let expected = json!({ "paid": state == "settled", "payment": { "state": state, "verified": true } });
        assert_contains(&self.get_report(name).await, &expected, name);
    }
}

pub fn to_json(value: impl Serialize) -> Value {
    serde_json::to_value(value).unwrap()
}

#[track_caller]
pub fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("expected a string, found {value}"))
}

/// Asserts that `actual` has every field of `expected`, apart from `IGNORED_FIELDS`. It may have more.
#[track_caller]
pub fn assert_contains(actual: &Value, expected: &Value, label: &str) {
    if let Some(difference) = find_difference(actual, expected) {
        panic!("{label}{difference}\nin {actual}");
    }
}

fn find_difference(actual: &Value, expected: &Value) -> Option<String> {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .filter(|(name, _)| !IGNORED_FIELDS.contains(&name.as_str()))
            .find_map(|(name, field)| Some(format!(".{name}{}", find_difference(&actual[name], field)?))),
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => (0..expected.len())
            .find_map(|index| Some(format!("[{index}]{}", find_difference(&actual[index], &expected[index])?))),
        (Value::String(actual), Value::String(expected)) if strip_api_key(actual) == strip_api_key(expected) => None,
        _ => (actual != expected).then(|| format!(": expected {expected}, found {actual}")),
    }
}

/// Removes the value of a trailing `api_key` parameter, which is a credential and need not be reported.
fn strip_api_key(text: &str) -> &str {
    text.find("api_key=").map_or(text, |index| &text[..index + "api_key=".len()])
}

//! A sandbox and a wallet that is configured to use it.

use farthing_sandbox::{Chain, RecordedRequest, Sandbox};
use serde_json::Value;

use super::{Farthing, as_array, as_str};

/// The default price of the sandbox's sellers, in atomic USDC.
pub const PRICE: u64 = 1000;
const INITIAL_BALANCE: u64 = 5_000_000;
/// Longer than the validity of any signature.
const EXPIRY_SECONDS: u64 = 7200;

pub struct Fixture {
    pub sandbox: Sandbox,
    /// Runs with `FARTHING_SPEND=1`, and may call the sandbox's sellers.
    pub farthing: Farthing,
    /// The rows of `status`, once the wallet is funded.
    networks: Vec<Value>,
}

impl Fixture {
    /// The binary has not run yet.
    pub async fn new() -> Self {
        let sandbox = Sandbox::start().await.unwrap();
        let farthing = Farthing::new(&sandbox.networks_setting(), &sandbox.url("/"));
        let farthing = farthing.with_allowed_host(&sandbox.host()).with("FARTHING_SPEND", "1");
        Self { sandbox, farthing, networks: Vec::new() }
    }

    /// With a wallet that holds $5 on each chain.
    pub async fn funded() -> Self {
        let mut fixture = Self::new().await;
        fixture.networks = as_array(&fixture.farthing.json(&["status"]).await["networks"]).into();
        for chain in Chain::ALL {
            fixture.sandbox.fund(chain, fixture.address(chain), INITIAL_BALANCE).unwrap();
        }
        fixture
    }

    /// A seller's URL, with `{chain}` in `path` replaced by the chain's slug.
    pub fn url(&self, chain: Chain, path: &str) -> String {
        self.sandbox.url(&path.replace("{chain}", chain.slug()))
    }

    pub fn address(&self, chain: Chain) -> &str {
        let row = self.networks.iter().find(|row| row["network"] == chain.caip2());
        as_str(&row.expect("the fixture must be funded")["address"])
    }

    /// The amounts debited from the wallet according to the chains, for EVM and for Solana.
    pub fn get_charged_amounts(&self) -> [u64; 2] {
        Chain::ALL.map(|chain| INITIAL_BALANCE - self.sandbox.get_balance(chain, self.address(chain)).unwrap())
    }

    /// The requests to the sellers that carried a payment.
    pub fn list_paid_requests(&self) -> Vec<RecordedRequest> {
        self.sandbox.list_requests().into_iter().filter(|request| request.payment.is_some()).collect()
    }

    /// Newest first.
    pub async fn list_payments(&self) -> Vec<Value> {
        as_array(&self.farthing.json(&["history"]).await["payments"]).into()
    }

    /// Settles every payment that the sellers received and expires the rest. Then asserts that every signed payment is
    /// verified, and that the ledger and the chains both show `charged`. The chains stay ahead of the system clock.
    pub async fn settle_and_verify(&self, charged: [u64; 2]) {
        self.sandbox.settle_all();
        self.sandbox.advance(EXPIRY_SECONDS);
        assert_eq!(self.get_charged_amounts(), charged, "charged amounts on the chains");
        let reconciled = self.farthing.json(&["reconcile"]).await;
        assert_eq!(reconciled["open"], 0, "{reconciled}");
        let ledger = self.list_payments().await;
        let ledger_totals = Chain::ALL.map(|chain| {
            let settled =
                ledger.iter().filter(|entry| entry["network"] == chain.caip2() && entry["state"] == "settled");
            let verified = settled.inspect(|entry| assert_eq!(entry["verified"], true, "{entry}"));
            verified.map(|entry| as_str(&entry["amount_atomic"]).parse::<u64>().unwrap()).sum::<u64>()
        });
        assert_eq!(ledger_totals, charged, "charged amounts in the ledger: {ledger:#?}");
    }
}

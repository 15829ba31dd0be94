use farthing_core::payment::{Authority, Event, PurchaseKey};
use farthing_core::signing::SignatureRecord;
use farthing_core::time::MINUTE;
use farthing_core::{Network, Payment, Scheme, Terms, Timestamp, Usdc};
use tempfile::TempDir;

use crate::accounts::{self, AccountId};
use crate::{AccountTx, Durability, Result, Store};

pub const NOW: Timestamp = Timestamp(1_800_000_000_000);
pub const PRICE: Usdc = Usdc::from_cents(10);

/// An empty store with one account.
pub struct Fixture {
    store: Store,
    account: AccountId,
    _directory: Option<TempDir>,
}

impl Fixture {
    pub async fn new() -> Self {
        let (store, _directory) = super::new_store().await;
        let account = store.write(Durability::Buffered, |db| {
            accounts::create(db, "default", "owner", b"ciphertext", NOW)?;
            accounts::find(db, "default", "owner")
        });
        let account = account.await.unwrap().unwrap();
        Self { store, account, _directory }
    }

    pub async fn run_transaction<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut AccountTx<'_>, AccountId) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let account = self.account;
        self.store.with_account(account, Durability::Buffered, move |tx| job(tx, account)).await
    }
}

pub fn get_network() -> &'static Network {
    Network::find("base").unwrap()
}

/// A payment of `PRICE`, signed at `NOW`, whose id and keys are unique to `index`.
pub fn build_pending_payment(index: u8) -> Payment {
    let key = PurchaseKey {
        id: format!("pay_{index:03}"),
        agent: "ann".into(),
        request_key: Some(format!("request-{index}")),
        fingerprint: [index; 32],
        sequence_number: 7,
        method: "GET".into(),
        resource: "https://seller.example/data".into(),
        created_at: NOW,
    };
    let terms = Terms { amount: PRICE, network: get_network(), pay_to: "payee".into(), scheme: Scheme::Exact };
    let signature_record =
        SignatureRecord { replay_key: vec![index], proof_data: "{}".into(), expires_at: NOW + MINUTE };
    let mut payment = Payment::new(key, terms.clone(), "payer".into());
    payment
        .apply(Event::Signed { terms, payer: "payer".into(), signature_record, authority: Authority::Caps }, NOW)
        .unwrap();
    payment
}

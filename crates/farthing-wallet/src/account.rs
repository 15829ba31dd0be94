//! Accounts, their keys, and the agents that act for them.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use farthing_core::limits::{Limits, PerCap};
use farthing_core::names::{OWNER_ACCOUNT, check_name};
use farthing_core::outcome::Rejection;
use farthing_core::payment::Event;
use farthing_core::text::to_single_line;
use farthing_core::{Family, Reason, Usdc};
use farthing_signer::{Keys, Phrase};
use farthing_store::accounts::{self, AccountId, WHOLE_ACCOUNT};
use farthing_store::payments::{self, TransitionResult};
use farthing_store::{self as store, AccountTx, Db, Durability, StoreError};
use futures_util::future::try_join_all;

use crate::balances::BalanceCache;
use crate::master_key::{decrypt_phrase, encrypt_phrase};
use crate::{Result, Wallet};

/// One wallet with its caps, and all that its owner may do. A handle that is cheap to clone.
#[derive(Clone)]
pub struct Account {
    pub wallet: Wallet,
    state: Arc<AccountState>,
}

/// What a process keeps of an account.
pub struct AccountState {
    pub name: String,
    pub id: AccountId,
    pub(crate) balances: BalanceCache,
    phrase: Phrase,
    /// How many phrases the account has had.
    generations: usize,
    /// Deriving them takes milliseconds, which a start need not wait for.
    keys: OnceLock<Keys>,
}

impl Deref for Account {
    type Target = AccountState;

    fn deref(&self) -> &AccountState {
        &self.state
    }
}

/// Something that acts for an account, within its caps. It sees only its own purchases.
///
/// No public item leads from an agent to its account, the keys or the settings:
///
/// ```compile_fail,E0624
/// fn get_settings(agent: &farthing_wallet::Agent) -> &farthing_wallet::Settings {
///     &agent.wallet().settings
/// }
/// ```
///
/// ```compile_fail,E0616
/// fn get_account(agent: &farthing_wallet::Agent) -> &farthing_wallet::Account {
///     &agent.account
/// }
/// ```
#[derive(Clone)]
pub struct Agent {
    pub(crate) account: Account,
    pub(crate) name: Arc<str>,
}

/// What importing a phrase did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Import {
    Created,
    Unchanged,
    Replaced,
    /// The account has another wallet, and replacing it was not asked for.
    Refused,
}

impl Wallet {
    /// The account of that name. The owner's is made if it is missing; of processes that do so together, one wins.
    pub async fn account(&self, name: &str) -> Result<Account> {
        let mut id = self.find_account(name).await?;
        if id.is_none() && name == OWNER_ACCOUNT {
            self.create_account(name, &Phrase::generate()).await?;
            id = self.find_account(name).await?;
        }
        let missing =
            || Rejection::new(Reason::NotFound, format!("There is no account named {:?}.", to_single_line(name, 64)));
        self.get_account_by_id(id.ok_or_else(missing)?).await
    }

    /// Another account, with a new wallet of its own.
    pub async fn add_account(&self, name: &str) -> Result<Account> {
        check_name(name)?;
        if !self.create_account(name, &Phrase::generate()).await? {
            return Err(Rejection::invalid("name", format!("there is an account named {name} already")).into());
        }
        self.account(name).await
    }

    /// Every account of the workspace, by name.
    pub async fn list_accounts(&self) -> Result<Vec<Account>> {
        let workspace = self.settings.workspace.clone();
        let ids = self.store.read(move |db| accounts::list(db, &workspace)).await?;
        try_join_all(ids.into_iter().map(|id| self.get_account_by_id(id))).await
    }

    /// Reads every page of the ledger, and takes the write lock that a payment of `account` takes.
    pub async fn check_store_integrity(&self, account: AccountId) -> Result<()> {
        self.store.check_integrity().await?;
        Ok(self.store.with_account(account, Durability::Synced, |_| Ok(())).await?)
    }

    /// Whether the ledger is reachable.
    pub async fn check_store(&self) -> Result<()> {
        self.find_account(OWNER_ACCOUNT).await.map(drop)
    }

    /// Makes `phrase` the account's wallet. A phrase that it replaces stays in the ledger.
    pub async fn import(&self, name: &str, phrase: &Phrase, may_replace: bool) -> Result<Import> {
        if name == OWNER_ACCOUNT && self.create_account(name, phrase).await? {
            return Ok(Import::Created);
        }
        let account = self.account(name).await?;
        if account.phrase == *phrase {
            return Ok(Import::Unchanged);
        }
        if !may_replace {
            return Ok(Import::Refused);
        }
        let (id, encrypted) = (account.id, encrypt_phrase(&self.master_key, phrase));
        self.write_phrase(move |db| accounts::add_phrase(db, id, &encrypted)).await?;
        self.accounts.lock().remove(&id);
        Ok(Import::Replaced)
    }

    /// Forgets each wallet that an import in another process has replaced. Its key may have leaked, so its address
    /// must not be shown for funding.
    pub(crate) async fn evict_replaced_accounts(&self) -> Result<()> {
        let replaced = self.store.read(accounts::count_replaced_phrases).await?;
        let is_stale = |state: &AccountState| replaced.get(&state.id).is_some_and(|count| *count > state.generations);
        self.accounts.lock().retain(|_, state| !is_stale(state));
        Ok(())
    }

    async fn find_account(&self, name: &str) -> Result<Option<AccountId>> {
        let (workspace, name) = (self.settings.workspace.clone(), name.to_owned());
        Ok(self.store.read(move |db| accounts::find(db, &workspace, &name)).await?)
    }

    async fn create_account(&self, name: &str, phrase: &Phrase) -> Result<bool> {
        let (workspace, name, encrypted) =
            (self.settings.workspace.clone(), name.to_owned(), encrypt_phrase(&self.master_key, phrase));
        let now = self.now();
        self.write_phrase(move |db| accounts::create(db, &workspace, &name, &encrypted, now)).await
    }

    /// Also checkpoints, so that a copy of `ledger.db` without its write-ahead log has the phrase.
    async fn write_phrase<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut dyn Db) -> store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let written = self.store.write(Durability::Synced, write).await?;
        self.store.flush().await?;
        Ok(written)
    }

    pub async fn get_account_by_id(&self, id: AccountId) -> Result<Account> {
        let known = self.accounts.lock().get(&id).cloned();
        let state = match known {
            Some(state) => state,
            None => {
                let read = move |db: &mut dyn Db| Ok((accounts::get_name(db, id)?, accounts::list_phrases(db, id)?));
                let (name, encrypted) = self.store.read(read).await?;
                let (name, latest) = name
                    .zip(encrypted.first())
                    .ok_or_else(|| StoreError::Damaged("an account has no wallet".into()))?;
                let (phrase, generations) = (decrypt_phrase(&self.master_key, latest)?, encrypted.len());
                let state = AccountState {
                    name,
                    id,
                    balances: BalanceCache::default(),
                    phrase,
                    generations,
                    keys: OnceLock::new(),
                };
                self.accounts.lock().entry(id).or_insert(Arc::new(state)).clone()
            }
        };
        Ok(Account { wallet: self.clone(), state })
    }
}

impl Account {
    pub fn agent(&self, name: &str) -> Agent {
        Agent { account: self.clone(), name: name.into() }
    }

    pub fn get_address(&self, family: Family) -> &str {
        self.keys().address(family)
    }

    /// The stored recovery phrase, and then those that it has replaced.
    pub async fn list_phrases(&self) -> Result<Vec<Phrase>> {
        let id = self.id;
        let encrypted = self.wallet.store.read(move |db| accounts::list_phrases(db, id)).await?;
        encrypted.iter().map(|encrypted| decrypt_phrase(&self.wallet.master_key, encrypted)).collect()
    }

    /// Stores the limits that `change` sets, for the account or for one agent. Every process heeds them from its next payment on.
    pub async fn change_limits(&self, agent: Option<&str>, change: Limits) -> Result<()> {
        let (id, agent, now) = (self.id, agent.map(str::to_owned), self.wallet.now());
        let store = move |tx: &mut AccountTx<'_>| {
            accounts::update_limits(tx, agent.as_deref().unwrap_or(WHOLE_ACCOUNT), change)?;
            if change.spend == Some(false) { payments::revoke_approvals(tx, agent.as_deref(), now) } else { Ok(()) }
        };
        Ok(self.wallet.store.with_account(id, Durability::Synced, store).await?)
    }

    /// The caps that the owner has stored for the whole account.
    pub async fn get_stored_caps(&self) -> Result<PerCap<Option<Usdc>>> {
        let account = self.id;
        Ok(self.wallet.store.read(move |db| accounts::get_limits(db, account, WHOLE_ACCOUNT)).await?.0.caps)
    }

    /// Stores exactly `caps`, for the account or for one agent. Returns false, and changes nothing, if the stored caps
    /// are neither `expected` nor `caps`.
    pub async fn compare_and_set_caps(
        &self,
        agent: Option<&str>,
        expected: PerCap<Option<Usdc>>,
        caps: PerCap<Option<Usdc>>,
    ) -> Result<bool> {
        let (account, agent) = (self.id, agent.unwrap_or(WHOLE_ACCOUNT).to_owned());
        let write = move |tx: &mut AccountTx<'_>| accounts::compare_and_set_caps(tx, &agent, expected, caps);
        Ok(self.wallet.store.with_account(account, Durability::Synced, write).await?)
    }

    pub(crate) fn keys(&self) -> &Keys {
        self.keys.get_or_init(|| {
            let settings = (self.name == OWNER_ACCOUNT).then_some(&self.wallet.settings);
            match settings.map_or((None, None), |settings| (settings.evm_key.clone(), settings.solana_key.clone())) {
                (Some(evm), Some(solana)) => Keys { evm, solana },
                (evm, solana) => {
                    let stored = self.phrase.derive_keys();
                    Keys { evm: evm.unwrap_or(stored.evm), solana: solana.unwrap_or(stored.solana) }
                }
            }
        })
    }

    /// Records an event of one of the account's payments.
    pub(crate) async fn record(&self, id: &str, event: Event) -> store::Result<TransitionResult> {
        let (account, id, now) = (self.id, id.to_owned(), self.wallet.clock.now());
        self.wallet
            .store
            .with_account(account, Durability::Buffered, move |tx| payments::apply(tx, &id, event, now))
            .await
    }
}

impl Agent {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn account_name(&self) -> &str {
        &self.account.name
    }

    pub fn get_account_id(&self) -> AccountId {
        self.account.id
    }

    pub(crate) fn wallet(&self) -> &Wallet {
        &self.account.wallet
    }

    /// This agent with the wallet that its account has now, for a program that runs for long.
    pub async fn refresh(&self) -> Result<Self> {
        Ok(Self { account: self.wallet().get_account_by_id(self.account.id).await?, ..self.clone() })
    }
}

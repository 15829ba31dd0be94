//! Listing, creating and revoking an account's agents.

use farthing_core::limits::{Limits, PerCap, Spent};
use farthing_core::names::{BUILT_IN_AGENTS, LOCAL_AGENT, OWNER_ACCOUNT, check_name};
use farthing_core::outcome::Rejection;
use farthing_core::text::to_single_line;
use farthing_core::{Reason, Timestamp, Usdc};
use farthing_store::credentials::agents;
use farthing_store::credentials::tokens::{self, Grant, Kind};
use farthing_store::secret::Digest;
use farthing_store::{self as store, AccountTx, Db, Durability, accounts, agent_spending, spending};

use crate::tokens::generate_token;
use crate::{AccountAuth, AgentRecord, Result, Scopes, Secret};

/// How many bearers and OAuth clients an account may have that are not revoked.
const MAX_AGENTS: usize = 1000;
/// All the live ones, and at least as many of the revoked.
const MAX_LISTED_AGENTS: usize = 2 * MAX_AGENTS;

/// An agent's own caps. Where one is `None`, the account's alone binds.
pub type OwnCaps = PerCap<Option<Usdc>>;

/// An agent's own limits, and what it has spent with or without approval.
#[derive(Clone, Debug)]
pub struct AgentSummary {
    pub name: String,
    /// `None` for `local` and the operator's bearers, which have no stored token.
    pub record: Option<AgentRecord>,
    pub limits: Limits,
    pub spent: Spent,
    pub spent_on_testnets: Spent,
}

impl AccountAuth {
    /// A new agent and its token, which is never shown again. Its caps are stored in the same transaction.
    pub async fn create_bearer(&self, name: &str, scopes: Scopes, caps: OwnCaps) -> Result<Secret> {
        let (secret, digest) = generate_token();
        self.insert_bearer(name, scopes, caps, digest).await.map(|()| secret)
    }

    pub(super) async fn insert_bearer(&self, name: &str, scopes: Scopes, caps: OwnCaps, digest: Digest) -> Result<()> {
        check_name(name)?;
        if BUILT_IN_AGENTS.iter().any(|reserved| reserved.eq_ignore_ascii_case(name)) {
            return Err(Rejection::invalid("name", format!("{name} is reserved; choose another")).into());
        }
        let (account, agent, now) = (self.id, name.to_owned(), self.auth.workspace.clock.now());
        let create = move |tx: &mut AccountTx<'_>| {
            if let Err(rejection) = create_agent(tx, &agent, None, scopes, now)? {
                return Ok(Err(rejection));
            }
            accounts::replace_caps(tx, &agent, caps)?;
            let grant =
                Grant { account, agent, family: digest, scopes, resource: None, challenge: None, redirect_uri: None };
            tokens::add(tx, digest, Kind::Bearer, &grant, now, None).map(Ok)
        };
        Ok(self.auth.workspace.store.with_account(account, Durability::Synced, create).await??)
    }

    /// Revokes an agent's tokens and sessions, voids its pending approvals and blocks signing. Its name and payments remain.
    pub async fn revoke_agent(&self, name: &str) -> Result<()> {
        if BUILT_IN_AGENTS.contains(&name) {
            let why = format!("{name} has no stored token; `farthing spend off --agent {name}` stops its spending");
            return Err(Rejection::invalid("name", why).into());
        }
        self.check_agent(name).await?;
        let (account, name, now) = (self.id, name.to_owned(), self.auth.workspace.clock.now());
        let revoke = move |tx: &mut AccountTx<'_>| {
            agents::revoke(tx, account, &name, now)?;
            store::payments::revoke_approvals(tx, Some(&name), now)?;
            store::payments::void_awaiting_approval(tx, &name, now)?;
            store::sessions::end_all_of_agent(tx, account, &name)
        };
        Ok(self.auth.workspace.store.with_account(account, Durability::Synced, revoke).await?)
    }

    /// Refuses a name that no agent of this account has had, since a limit on a misspelt name would bind nobody.
    pub async fn check_agent(&self, name: &str) -> Result<()> {
        let is_built_in = name == LOCAL_AGENT || (self.name == OWNER_ACCOUNT && BUILT_IN_AGENTS.contains(&name));
        let (account, expected) = (self.id, name.to_owned());
        let exists = move |db: &mut dyn Db| Ok(!expected.contains('\0') && agents::exists(db, account, &expected)?);
        if is_built_in || self.auth.workspace.store.read(exists).await? {
            return Ok(());
        }
        let message = format!(
            "There is no such agent as {:?}. There is {LOCAL_AGENT}, and `farthing token list` names the others.",
            to_single_line(name, 80)
        );
        Err(Rejection::new(Reason::NotFound, message).into())
    }

    /// The bearers and OAuth clients: the live ones and then the revoked, each newest first.
    pub async fn list_agent_records(&self) -> Result<Vec<AgentRecord>> {
        let account = self.id;
        Ok(self.auth.workspace.store.read(move |db| agents::list(db, account, MAX_LISTED_AGENTS)).await?)
    }

    /// Every agent that can call.
    pub async fn list_agent_summaries(&self) -> Result<Vec<AgentSummary>> {
        let config = &self.auth.config;
        let is_set = |bearer: &Option<Secret>| self.name == OWNER_ACCOUNT && bearer.is_some();
        let in_use = [true, is_set(&config.operator_bearer), is_set(&config.transfers_bearer)];
        let built_in =
            BUILT_IN_AGENTS.into_iter().zip(in_use).filter(|(_, in_use)| *in_use).map(|(name, _)| (name.into(), None));
        let stored = self.list_agent_records().await?.into_iter().filter(|record| record.revoked_at.is_none());

        let (account, now) = (self.id, self.auth.workspace.clock.now());
        let sums =
            self.auth.workspace.store.read(move |db| agent_spending::sum_uncapped_by_agent(db, account, now)).await?;
        let mut summaries = Vec::new();
        // One read per agent, so that a long list does not monopolize a connection.
        for (name, record) in built_in.chain(stored.map(|record| (record.name.clone(), Some(record)))) {
            let uncapped =
                [false, true].map(|testnet| sums.get(&(String::clone(&name), testnet)).copied().unwrap_or_default());
            let read = move |db: &mut dyn Db| {
                let mut get_spent = |testnet: bool| {
                    let (capped, uncapped) =
                        (spending::get_spent(db, account, &name, testnet, now)?, uncapped[usize::from(testnet)]);
                    store::Result::Ok(Spent::from_fn(|cap| capped[cap].saturating_add(uncapped[cap])))
                };
                let (spent, spent_on_testnets) = (get_spent(false)?, get_spent(true)?);
                Ok(AgentSummary {
                    limits: accounts::get_limits(db, account, &name)?.1,
                    spent,
                    spent_on_testnets,
                    name,
                    record,
                })
            };
            summaries.push(self.auth.workspace.store.read(read).await?);
        }
        Ok(summaries)
    }
}

/// Adds an agent, or returns the rejection.
pub(super) fn create_agent(
    tx: &mut AccountTx<'_>,
    name: &str,
    client: Option<Digest>,
    scopes: Scopes,
    now: Timestamp,
) -> store::Result<std::result::Result<(), Rejection>> {
    let account = tx.get_account();
    if agents::count_active(tx, account)? >= MAX_AGENTS {
        let message = format!("An account has at most {MAX_AGENTS} agents. Revoke one that is no longer used.");
        return Ok(Err(Rejection::new(Reason::InvalidArgument, message)));
    }
    if !agents::add(tx, name, client, scopes, now)? {
        let why = format!("{name} is taken, and stays with its payments even once it is revoked; choose another");
        return Ok(Err(Rejection::invalid("name", why)));
    }
    Ok(Ok(()))
}

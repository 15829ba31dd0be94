//! The ledger. Every write here also updates the payment's reservation and totals, so neither can drift from the entries.

use std::sync::LazyLock;

use farthing_core::payment::{APPROVAL_LIFETIME, Authority, ConfirmationLevel, Event, LEASE, PurchaseKey, State};
use farthing_core::signing::SignatureRecord;
use farthing_core::time::CLOCK_TOLERANCE;
use farthing_core::{Network, Payment, Reason, Scheme, Terms, Timestamp};

use super::accounts::AccountId;
use super::sql::{Row, SqlValue, ToSqlValue, params, stored_by_name};
use super::{Db, Result, StoreError, spending, totals};
use crate::AccountTx;

stored_by_name!(State, ConfirmationLevel, Reason, Scheme, Authority);

#[rustfmt::skip]
const COLUMNS: [&str; 36] = [
    "account", "id", "agent", "fingerprint", "turn", "method", "resource", "created_at", "request_key", "network",
    "scheme", "pay_to", "amount", "payer", "state", "evidence", "reason", "explanation", "authority", "approved_at",
    "approval_expires_at", "slot", "claim", "expires_at", "signings", "signed_at", "settled_at", "transaction_id",
    "claimed_transaction", "status", "seller_message", "answer", "collected", "leased_until", "ended_at", "check_at",
];

/// The condition of the index `payments_unfinished`, which serves only a query that contains it literally.
const UNFINISHED: &str = "answer IS NULL AND (state = 'pending' OR (state = 'settled' AND scheme <> 'transfer'))";

static SELECT: LazyLock<String> = LazyLock::new(|| format!("SELECT {} FROM payments", COLUMNS.join(", ")));

fn to_sql_values<'a>(account: &'a AccountId, payment: &'a Payment) -> [SqlValue<'a>; COLUMNS.len()] {
    let (origin, terms) = (&payment.key, &payment.terms);
    let signature_record =
        |field: fn(&'a SignatureRecord) -> SqlValue<'a>| payment.signature.as_ref().map_or(SqlValue::Null, field);
    [
        account.to_sql_value(),
        origin.id.to_sql_value(),
        origin.agent.to_sql_value(),
        origin.fingerprint.to_sql_value(),
        origin.sequence_number.to_sql_value(),
        origin.method.to_sql_value(),
        origin.resource.to_sql_value(),
        origin.created_at.to_sql_value(),
        origin.request_key.to_sql_value(),
        terms.network.to_sql_value(),
        terms.scheme.to_sql_value(),
        terms.pay_to.to_sql_value(),
        terms.amount.to_sql_value(),
        payment.payer.to_sql_value(),
        payment.state.to_sql_value(),
        payment.confirmation.to_sql_value(),
        payment.reason.to_sql_value(),
        payment.explanation.to_sql_value(),
        payment.authority.to_sql_value(),
        payment.approved_at.to_sql_value(),
        payment.approval_expires_at.to_sql_value(),
        signature_record(|signature_record| signature_record.replay_key.to_sql_value()),
        signature_record(|signature_record| signature_record.proof_data.to_sql_value()),
        signature_record(|signature_record| signature_record.expires_at.to_sql_value()),
        payment.signature_count.to_sql_value(),
        payment.signed_at.to_sql_value(),
        payment.settled_at.to_sql_value(),
        payment.verified_transaction.to_sql_value(),
        payment.claimed_transaction.to_sql_value(),
        payment.status.to_sql_value(),
        payment.seller_message.to_sql_value(),
        payment.response_id.to_sql_value(),
        payment.is_acknowledged.to_sql_value(),
        payment.leased_until.to_sql_value(),
        payment.ended_at.to_sql_value(),
        payment.check_at.to_sql_value(),
    ]
}

fn read_payment(row: &mut Row<'_>) -> Result<(AccountId, Payment)> {
    let account = row.take()?;
    let payment = Payment {
        key: PurchaseKey {
            id: row.take()?,
            agent: row.take()?,
            fingerprint: row.take()?,
            sequence_number: row.take()?,
            method: row.take()?,
            resource: row.take()?,
            created_at: row.take()?,
            request_key: row.take()?,
        },
        terms: Terms { network: row.take()?, scheme: row.take()?, pay_to: row.take()?, amount: row.take()? },
        payer: row.take()?,
        state: row.take()?,
        confirmation: row.take()?,
        reason: row.take()?,
        explanation: row.take()?,
        authority: row.take()?,
        approved_at: row.take()?,
        approval_expires_at: row.take()?,
        signature: match (row.take()?, row.take()?, row.take()?) {
            (Some(slot), Some(claim), Some(expires_at)) => {
                Some(SignatureRecord { replay_key: slot, proof_data: claim, expires_at })
            }
            _ => None,
        },
        signature_count: row.take()?,
        signed_at: row.take()?,
        settled_at: row.take()?,
        verified_transaction: row.take()?,
        claimed_transaction: row.take()?,
        status: row.take()?,
        seller_message: row.take()?,
        response_id: row.take()?,
        is_acknowledged: row.take()?,
        leased_until: row.take()?,
        ended_at: row.take()?,
        check_at: row.take()?,
    };
    Ok((account, payment))
}

fn select(db: &mut dyn Db, condition: &str, params: &[SqlValue<'_>]) -> Result<Vec<Payment>> {
    db.all(&[&SELECT, " WHERE ", condition].concat(), params, |row| Ok(read_payment(row)?.1))
}

pub fn get(db: &mut dyn Db, account: AccountId, id: &str) -> Result<Option<Payment>> {
    Ok(select(db, "account = $1 AND id = $2", params![account, id])?.pop())
}

/// For an id that came from the ledger itself. Entries are never removed.
pub fn reload(db: &mut dyn Db, account: AccountId, id: &str) -> Result<Payment> {
    get(db, account, id)?.ok_or_else(|| StoreError::Damaged(format!("{id} has gone")))
}

pub fn find_by_request_key(db: &mut dyn Db, account: AccountId, agent: &str, key: &str) -> Result<Option<Payment>> {
    Ok(select(db, "account = $1 AND agent = $2 AND request_key = $3", params![account, agent, key])?.pop())
}

/// The agent's latest purchase of a request.
pub fn find_latest(db: &mut dyn Db, account: AccountId, agent: &str, fingerprint: [u8; 32]) -> Result<Option<Payment>> {
    let condition = "account = $1 AND agent = $2 AND fingerprint = $3 ORDER BY turn DESC LIMIT 1";
    Ok(select(db, condition, params![account, agent, fingerprint])?.pop())
}

/// Revokes the approvals that still permit signing, of one agent or of all.
pub fn revoke_approvals(tx: &mut AccountTx<'_>, agent: Option<&str>, now: Timestamp) -> Result<()> {
    let (db, account) = tx.split();
    let sql = "SELECT id FROM payments WHERE account = $1 AND state <> 'settled' AND approval_expires_at IS NOT NULL
               AND agent || '' = COALESCE($2, agent)";
    for id in db.all(sql, params![account, agent], |row| row.take::<String>())? {
        apply(tx, &id, Event::Revoked, now)?;
    }
    Ok(())
}

/// The condition for purchases that await approval, written literally for the index `payments_unsettled`.
const AWAITING_APPROVAL: &str = "account = $1 AND state = 'awaiting_approval' AND state <> 'settled'";

/// How many of the agent's purchases wait for the owner.
pub fn count_awaiting_approval(db: &mut dyn Db, account: AccountId, agent: &str, now: Timestamp) -> Result<usize> {
    let sql = format!("SELECT COUNT(*) FROM payments WHERE {AWAITING_APPROVAL} AND agent || '' = $2 AND check_at > $3");
    Ok(db.value(&sql, params![account, agent, now])?.unwrap_or(0))
}

/// Voids the purchases of a revoked agent that wait for the owner.
pub fn void_awaiting_approval(tx: &mut AccountTx<'_>, agent: &str, now: Timestamp) -> Result<()> {
    let (db, account) = tx.split();
    let sql = format!("SELECT id FROM payments WHERE {AWAITING_APPROVAL} AND agent || '' = $2");
    for id in db.all(&sql, params![account, agent], |row| row.take::<String>())? {
        apply(tx, &id, Event::Withdrawn(Reason::AgentRevoked), now)?;
    }
    Ok(())
}

/// The latest `check_at` that a correct clock can have set by `now`. A later one is due.
pub fn get_latest_check_time(now: Timestamp) -> Timestamp {
    now + APPROVAL_LIFETIME + CLOCK_TOLERANCE
}

/// The newest purchases that have signed and have no response, of those that may have been or were charged.
pub fn list_unfinished(db: &mut dyn Db, account: AccountId, limit: usize) -> Result<Vec<Payment>> {
    select(db, &format!("account = $1 AND {UNFINISHED} ORDER BY id DESC LIMIT $2"), params![account, limit])
}

/// The unfinished purchases of a workspace whose process has an expired lease.
pub fn list_orphans(db: &mut dyn Db, workspace: &str, now: Timestamp) -> Result<Vec<(AccountId, Payment)>> {
    let in_workspace = "account IN (SELECT id FROM accounts WHERE workspace = $1)";
    let sql = format!("{} WHERE {in_workspace} AND {UNFINISHED} AND leased_until NOT BETWEEN $2 AND $3", *SELECT);
    db.all(&sql, params![workspace, now, now + LEASE + CLOCK_TOLERANCE], read_payment)
}

pub fn get_recovery_record(db: &mut dyn Db, account: AccountId, id: &str) -> Result<Option<Vec<u8>>> {
    Ok(db.value("SELECT envelope FROM payments WHERE account = $1 AND id = $2", params![account, id])?.flatten())
}

/// Writes `payment` over `before`, or as a new entry.
pub fn save(
    tx: &mut AccountTx<'_>,
    before: Option<&Payment>,
    payment: &Payment,
    envelope: Option<&[u8]>,
) -> Result<()> {
    let (db, account) = tx.split();
    static INSERT: LazyLock<String> = LazyLock::new(|| {
        let values: Vec<String> = (1..=COLUMNS.len() + 1).map(|position| format!("${position}")).collect();
        format!("INSERT INTO payments ({}, envelope) VALUES ({})", COLUMNS.join(", "), values.join(", "))
    });

    let new = to_sql_values(&account, payment);
    let envelope = envelope.map_or(SqlValue::Null, SqlValue::Bytes);
    match before {
        None => db.execute(&INSERT, &[&new[..], &[envelope]].concat())?,
        Some(before) => {
            // Only what changed is written, so that the indexes on the rest are left alone.
            let changed =
                COLUMNS.into_iter().zip(new).zip(to_sql_values(&account, before)).filter(|((_, new), old)| new != old);
            let is_recovery_obsolete = payment.is_delivered() || payment.state == State::Void;
            let envelope = (is_recovery_obsolete || envelope != SqlValue::Null).then_some(("envelope", envelope));
            let (names, values): (Vec<_>, Vec<_>) = changed.map(|(new, _)| new).chain(envelope).unzip();
            if names.is_empty() {
                return Ok(());
            }
            let set: Vec<String> =
                names.iter().zip(3..).map(|(name, position)| format!("{name} = ${position}")).collect();
            let sql = format!("UPDATE payments SET {} WHERE account = $1 AND id = $2", set.join(", "));
            db.execute(&sql, &[&new[..2], &values].concat())?
        }
    };
    totals::replace(db, account, before, payment)?;
    spending::replace(
        db,
        account,
        &payment.key.agent,
        before.and_then(Payment::get_reservation),
        payment.get_reservation(),
    )
}

/// The entry after an event, and whether its state allowed that event.
#[derive(Clone, Debug)]
pub struct TransitionResult {
    pub payment: Payment,
    pub took_effect: bool,
}

pub fn apply(tx: &mut AccountTx<'_>, id: &str, event: Event, now: Timestamp) -> Result<TransitionResult> {
    let (db, account) = tx.split();
    let before = reload(db, account, id)?;
    let mut payment = before.clone();
    let took_effect = payment.apply(event, now).is_ok();
    if payment != before {
        save(tx, Some(&before), &payment, None)?;
    }
    Ok(TransitionResult { payment, took_effect })
}

/// Part of an account's ledger: the ids from `from_id` up to, but not including, `before_id`.
#[derive(Clone, Debug)]
pub struct PaymentFilter {
    pub agent: Option<String>,
    pub state: Option<State>,
    pub from_id: String,
    pub before_id: String,
    pub limit: usize,
}

/// Newest first.
pub fn list(db: &mut dyn Db, account: AccountId, selection: &PaymentFilter) -> Result<Vec<Payment>> {
    let mut params = params![account, selection.from_id, selection.before_id, selection.limit].to_vec();
    params.extend(selection.agent.as_ref().map(ToSqlValue::to_sql_value));
    // Each form is the one that makes a planner take the right index. A partial one serves only a query that spells
    // out its condition.
    let is_unsettled_filter = selection.state.is_some_and(|state| state != State::Settled);
    let state = selection.state.map_or(String::new(), |state| format!("state = '{state}' AND "));
    let range = match (&selection.agent, is_unsettled_filter) {
        (None, false) => "id >= $2 AND id < $3 ORDER BY id DESC",
        (None, true) => "state <> 'settled' AND id >= $2 AND id < $3 ORDER BY id DESC",
        (Some(_), true) => "state <> 'settled' AND agent || '' = $5 AND id >= $2 AND id < $3 ORDER BY id DESC",
        (Some(_), false) => "(agent, id) >= ($5, $2) AND (agent, id) < ($5, $3) ORDER BY agent DESC, id DESC",
    };
    select(db, &format!("account = $1 AND {state}{range} LIMIT $4"), &params)
}

/// The pagination cursor of [`list_due`].
pub type DueCursor = (Timestamp, String);

/// The entries of a workspace on one network that the reconciler should check by `time`, most overdue first.
pub fn list_due(
    db: &mut dyn Db,
    workspace: &str,
    network: &'static Network,
    after: &DueCursor,
    time: Timestamp,
    limit: usize,
) -> Result<Vec<(AccountId, Payment)>> {
    let condition = " WHERE network = $1 AND check_at <= $2 AND (check_at, id) > ($3, $4)
                      AND EXISTS (SELECT 1 FROM accounts WHERE accounts.id = account AND workspace = $5)
                      ORDER BY check_at, id LIMIT $6";
    db.all(&[&SELECT, condition].concat(), params![network, time, after.0, after.1, workspace, limit], read_payment)
}

//! Opens the session that a purchase was made for. Whichever call returns the purchase's response to its agent does so.

use std::time::Duration;

use farthing_core::outcome::Rejection;
use farthing_core::payment::State;
use farthing_core::text::to_single_line;
use farthing_core::{Family, Outcome, Payment, Reason, Timestamp};
use farthing_protocol::redaction::mask_credentials;
use farthing_protocol::session::{self, Claims, Scope};
use farthing_store::credentials::agents::check_not_revoked;
use farthing_store::{self as store, AccountTx, Db, Durability, sessions};
use tokio::time::{sleep, timeout};
use url::Url;
use uuid::Uuid;

use super::{Session, SessionTerms};
use crate::history::payment_not_found;
use crate::{Account, Agent, Report, Result};

const MAX_LABEL_CHARS: usize = 100;
/// Without a receipt, only the chain can name the transaction that a token must carry.
const PROOF_TIMEOUT: Duration = Duration::from_secs(4);
const PROOF_POLL_INTERVAL: Duration = Duration::from_millis(500);

type SessionOrder = (Url, SessionTerms);

/// The encryption purpose of a stored endpoint. Released ledgers depend on it.
fn get_endpoint_purpose(payment_id: &str) -> String {
    format!("session endpoint {payment_id}")
}

pub(crate) fn store_session_order(
    db: &mut dyn Db,
    account: &Account,
    payment_id: &str,
    endpoint: &Url,
    terms: &SessionTerms,
) -> store::Result<()> {
    let encrypted_endpoint =
        account.wallet.master_key.encrypt_json(&get_endpoint_purpose(payment_id), &endpoint.as_str());
    sessions::put_order(
        db,
        account.id,
        payment_id,
        &encrypted_endpoint,
        &SessionTerms { label: clean_label(terms), ..terms.clone() },
    )
}

fn clean_label(terms: &SessionTerms) -> Option<String> {
    terms.label.as_ref().map(|label| to_single_line(label, MAX_LABEL_CHARS))
}

/// Adds its session to the report of a delivered purchase, if the purchase was made for one or this call has `order`.
/// While the session cannot be opened, the report is `pending` and its response stays unacknowledged.
pub(crate) async fn complete_session(agent: &Agent, report: &mut Report, order: Option<SessionOrder>) {
    if report.outcome == Outcome::Ok
        && let Err(error) = open_session(agent, report, order).await
    {
        (report.outcome, report.is_unacknowledged) = (Outcome::Pending, false);
        report.add_message(&format!(
            "No session is open yet. {} Repeat this call unchanged: that never pays twice.",
            Rejection::from(error).message
        ));
    }
}

async fn open_session(agent: &Agent, report: &mut Report, order: Option<SessionOrder>) -> Result<()> {
    let (wallet, account) = (agent.wallet(), agent.account.id);
    let Some(payment_id) = report.payment.as_ref().map(|entry| entry.id.clone()) else {
        if order.is_some() {
            report.add_message("Nothing was paid, so no session was opened.");
        }
        return Ok(());
    };
    let id = payment_id.clone();
    let read = move |db: &mut dyn Db| {
        Ok((sessions::find_by_payment(db, account, &id)?, sessions::get_order(db, account, &id)?))
    };
    let (mut session, stored_order) = match wallet.store.read(read).await {
        // The response is returned, and stays unacknowledged in case the purchase is for a session.
        Err(_) if order.is_none() => {
            report.is_unacknowledged = false;
            return Ok(());
        }
        read => read?,
    };
    if session.is_none() {
        let (endpoint, terms) = match (order, stored_order) {
            (Some(order), _) => order,
            (None, Some((encrypted, terms))) => {
                (wallet.master_key.decrypt_json(&get_endpoint_purpose(&payment_id), &encrypted)?, terms)
            }
            (None, None) => return Ok(()),
        };
        let payment = wait_for_transaction(agent, &payment_id).await?;
        (report.paid, report.payment) = (payment.get_paid(), Some((&payment).into()));
        if let Some(obstacle) = explain_missing_session(agent, &payment) {
            report.add_message(&obstacle);
            return Ok(());
        }
        let new_session = create_session(agent, &payment, &endpoint, &terms);
        let insert = move |tx: &mut AccountTx<'_>| match check_not_revoked(tx, &new_session.agent)? {
            Ok(()) => sessions::open(tx, &payment_id, &new_session),
            Err(_) => Ok(None),
        };
        session = wallet.store.with_account(account, Durability::Synced, insert).await?;
    }
    report.session_id = session.filter(|session| session.expires_at > wallet.now()).map(|session| session.id);
    if report.session_id.is_none() {
        report.add_message("The session that this purchase opened is over. A new one takes a new request_key.");
    }
    Ok(())
}

/// Why `payment` gives no session.
fn explain_missing_session(agent: &Agent, payment: &Payment) -> Option<String> {
    if payment.state == State::Void {
        return Some("Nothing was paid, so no session was opened.".into());
    }
    (payment.payer != agent.account.get_address(payment.terms.network.family())).then(|| {
        format!(
            "No session was opened: its token needs the key of {}, which paid, and this process lacks it.",
            payment.payer
        )
    })
}

/// The payment, once it has a transaction or is void.
async fn wait_for_transaction(agent: &Agent, payment_id: &str) -> Result<Payment> {
    let poll = async {
        let mut delay = Duration::ZERO;
        loop {
            let payment = agent.account.find_payment(payment_id).await?.ok_or_else(payment_not_found)?;
            if payment.state == State::Void || payment.get_transaction().is_some() {
                return Ok(payment);
            }
            sleep(std::mem::replace(&mut delay, PROOF_POLL_INTERVAL)).await;
            agent.wallet().reconcile_one(agent.account.id, payment).await?;
        }
    };
    let not_found = || Rejection::new(Reason::Unreachable, "The chain does not show the payment's transaction.").into();
    timeout(PROOF_TIMEOUT, poll).await.unwrap_or_else(|_| Err(not_found()))
}

fn create_session(agent: &Agent, payment: &Payment, endpoint: &Url, terms: &SessionTerms) -> Session {
    let (wallet, keys) = (agent.wallet(), agent.account.keys());
    let created_at = Timestamp::from_seconds(wallet.now().seconds());
    let expires_at = created_at + terms.ttl.unwrap_or(wallet.settings.session_ttl);
    let claims = Claims {
        created_at: created_at.seconds(),
        endpoint: endpoint.to_string(),
        expires_at: expires_at.seconds(),
        payment_amount: payment.terms.amount.atomic().to_string(),
        payment_tx_hash: payment.get_transaction().unwrap_or_default().into(),
        scope: terms.scope.unwrap_or(Scope::Prefix),
        session_id: Uuid::new_v4().to_string(),
        version: session::VERSION.into(),
        wallet_address: keys.address(Family::Evm).into(),
    };
    let token = claims.to_token(&keys.sign_message(Family::Evm, &claims.to_message()));
    Session {
        sealed_token: wallet.master_key.encrypt_json(&claims.session_id, &token),
        id: claims.session_id,
        agent: agent.name.to_string(),
        endpoint: mask_credentials(endpoint),
        scope: claims.scope,
        label: clean_label(terms),
        created_at,
        expires_at,
        calls: 0,
        transaction: claims.payment_tx_hash,
    }
}

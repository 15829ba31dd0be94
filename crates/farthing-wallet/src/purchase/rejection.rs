//! Reports a call that is rejected before it starts. It may still repeat a purchase, whose `paid` it must not misstate.

use farthing_core::outcome::Rejection;
use farthing_core::{Payment, Reason};
use farthing_store::{Db, payments};

use super::check_request_key;
use crate::{Agent, PurchaseTarget, Report, Result};

/// As much as could be read of a rejected call to identify its purchase. The first field that is set decides.
#[derive(Default)]
pub struct PurchaseReference {
    pub payment_id: Option<String>,
    pub request_key: Option<String>,
    pub target: Option<PurchaseTarget>,
}

pub(super) async fn report_rejection(agent: &Agent, rejection: Rejection, reference: PurchaseReference) -> Report {
    if rejection.reason == Reason::StoreUnavailable {
        return Report::of_unknown_purchase(rejection);
    }
    match find_purchase(agent, reference).await {
        Ok(None) => Report::without_purchase(rejection),
        // The token's scopes do not allow reading the rest.
        Ok(Some(payment)) if rejection.reason == Reason::OutOfScope => {
            Report { paid: payment.get_paid(), ..Report::of_unknown_purchase(rejection) }
        }
        Ok(Some(payment)) => Report::of(&payment, agent.wallet().now()).with_rejection(rejection),
        Err(_) => Report::of_unknown_purchase(rejection),
    }
}

async fn find_purchase(agent: &Agent, reference: PurchaseReference) -> Result<Option<Payment>> {
    if let Some(id) = &reference.payment_id {
        return Ok(agent.account.find_payment(id).await?.filter(|payment| payment.key.agent == *agent.name));
    }
    let (account, name, now) = (agent.account.id, agent.name.clone(), agent.wallet().now());
    let find = move |db: &mut dyn Db| match (reference.request_key, reference.target) {
        (Some(key), _) if check_request_key(&key).is_ok() => payments::find_by_request_key(db, account, &name, &key),
        (None, Some(target)) => Ok(payments::find_latest(db, account, &name, target.compute_fingerprint())?
            .filter(|latest| latest.is_joined_without_key(now))),
        _ => Ok(None),
    };
    Ok(agent.wallet().store.read(find).await?)
}

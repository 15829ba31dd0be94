//! Sends the request without a payment, with any session or sign-in that the agent already has.

use farthing_core::outcome::Rejection;
use farthing_core::{Family, Reason};
use farthing_http::RequestCredentials;
use farthing_protocol::{Paywall, siwx};
use farthing_store::{Db, totals};
use http::HeaderValue;
use url::Url;

use super::{Access, Purchase};
use crate::session::{build_session_headers, create_token_mask};
use crate::target::{CallCredentials, Reply, SellerResponse};
use crate::{PurchaseTarget, Result, Session, StoredResponse};

pub(super) enum ProbeResult {
    Success(StoredResponse),
    Failure(StoredResponse),
    /// With the resolved target, if redirects or an MCP handshake changed it.
    Paywall(Box<Paywall>, Option<PurchaseTarget>),
}

impl Purchase {
    pub(super) async fn send_unpaid_request(&mut self) -> Result<ProbeResult> {
        let (probe_result, session) = self.run_unless_cancelled(Box::pin(self.send_with_credentials())).await??;
        self.session_id = session.filter(|_| {
            !matches!(probe_result, ProbeResult::Paywall(..)) || matches!(self.order.access, Access::Session(_))
        });
        Ok(probe_result)
    }

    /// Also returns the id of the session that was used.
    pub(super) async fn send_with_credentials(&self) -> Result<(ProbeResult, Option<String>)> {
        let target = &self.order.target;
        // With valid credentials, the seller would execute a dry run.
        if self.order.dry_run && !target.is_safe() {
            return Ok((self.call(target, None, None).await?, None));
        }
        let mut session = match (&self.order.access, target.get_url()) {
            (Access::Session(id), Some(url)) => Some(self.agent.get_covering_session(id, url).await?),
            (Access::ReuseOrPay, Some(url)) => self.agent.find_covering_session(url).await?,
            _ => None,
        };
        let mut probe_result = self.call(target, session.as_ref(), None).await?;
        if let Some(used) = &session {
            self.agent.count_call(used).await;
            let must_drop_session = match &probe_result {
                // A seller that has lost the session may still sell without one.
                ProbeResult::Failure(response) => matches!(response.status, 401 | 403),
                // The ledger and the report name the URL that is paid, so it must not hold the token.
                ProbeResult::Paywall(_, Some(resolved_target)) => {
                    create_token_mask(used, self.agent.wallet())?.is_in(&resolved_target.get_resource())
                }
                _ => false,
            };
            if self.order.access == Access::ReuseOrPay && must_drop_session {
                session = None;
                probe_result = self.call(target, None, None).await?;
            }
        }
        if let ProbeResult::Paywall(paywall, resolved_target) = &probe_result {
            let target = resolved_target.as_ref().unwrap_or(target);
            for proof in self.create_siwx_proofs(paywall, target, session.is_some()).await? {
                match self.call(target, session.as_ref(), Some(proof)).await? {
                    ProbeResult::Paywall(..) => {}
                    ProbeResult::Failure(response) if matches!(response.status, 401 | 403) => {}
                    admitted => return Ok((admitted, session.map(|session| session.id))),
                }
            }
        }
        Ok((probe_result, session.map(|session| session.id)))
    }

    async fn call(
        &self,
        target: &PurchaseTarget,
        session: Option<&Session>,
        sign_in: Option<HeaderValue>,
    ) -> Result<ProbeResult> {
        let covers = |url: &Url| session.is_some_and(|session| session.covers(url));
        let mut secrets = RequestCredentials::default();
        if let Some(session) = session {
            secrets.session = Some((&covers, build_session_headers(session, self.agent.wallet())?));
        }
        if let Some(proof) = sign_in {
            secrets.headers.insert(siwx::HEADER, proof);
        }
        let mask = session.map(|session| create_token_mask(session, self.agent.wallet())).transpose()?;
        let credentials = CallCredentials { secrets, payment: None, mask: mask.as_ref() };
        let SellerResponse { reply, resolved_target, .. } =
            target.call(&self.agent, &self.order.target, credentials).await.map_err(|failure| failure.rejection)?;
        let unpayable = |why: &dyn std::fmt::Display| {
            let reason = if matches!(self.order.access, Access::Session(_)) {
                Reason::PaymentRequired
            } else {
                Reason::BadChallenge
            };
            Rejection::new(
                reason,
                format!("The seller answered 402, but {why}. farthing cannot pay it; try another seller."),
            )
        };
        match reply {
            Reply::Success(response) => Ok(ProbeResult::Success(response)),
            Reply::Failure(response) => Ok(ProbeResult::Failure(response)),
            Reply::Paywall(paywall) => {
                let mut paywall = paywall.map_err(|why| unpayable(&why))?;
                if let Some(mask) = mask {
                    paywall.seller_message = paywall.seller_message.map(|text| mask.apply_to_text(text));
                    paywall.input = paywall.input.and_then(|input| mask.apply_to_text(input.to_string()).parse().ok());
                }
                Ok(ProbeResult::Paywall(paywall, resolved_target))
            }
        }
    }

    /// A sign-in proof for each address with which this agent has paid for `target`. An account's agents share its
    /// addresses, so the seller cannot tell them apart.
    async fn create_siwx_proofs(
        &self,
        paywall: &Paywall,
        target: &PurchaseTarget,
        in_session: bool,
    ) -> Result<Vec<HeaderValue>> {
        let live = self.get_live_payment().map(|payment| payment.terms.network.family());
        let may_reuse = matches!(self.order.access, Access::ReuseOrPay | Access::Session(_));
        let (Some(challenge), Some(url)) =
            (paywall.siwx.as_ref().filter(|_| may_reuse || live.is_some()), target.get_url())
        else {
            return Ok(Vec::new());
        };
        // A purchase from one origin gives no access to another that it redirects to.
        let is_same_origin = self.order.target.get_url().is_some_and(|original| original.origin() == url.origin());
        let mut families: Vec<Family> = live.into_iter().collect();
        let original = Some(self.order.target.get_resource())
            .filter(|original| is_same_origin && *original != target.get_resource());
        for resource in [target.get_resource()].into_iter().chain(original) {
            if families.is_empty() {
                let agent = self.agent.clone();
                let read =
                    move |db: &mut dyn Db| totals::list_paid_families(db, agent.account.id, &agent.name, &resource);
                families = self.agent.wallet().store.read(read).await?;
            }
        }
        if families.is_empty() && in_session && is_same_origin {
            families = Family::ALL.into();
        }
        let keys = self.agent.account.keys();
        let proof = |family| {
            challenge
                .build_header_value(url, family, keys.address(family), |text| keys.sign_message(family, text))?
                .try_into()
                .ok()
        };
        Ok(families.into_iter().filter_map(proof).collect())
    }
}

//! Signs the selected offer in memory. The signature is discarded unless `authorize` commits it.

use std::time::Duration;

use farthing_chain::EarlierPayment;
use farthing_core::outcome::Rejection;
use farthing_core::payment::PurchaseKey;
use farthing_core::retry::RetryProfile;
use farthing_core::signing::{Method, SignatureRecord, Signed};
use farthing_core::time::CLOCK_TOLERANCE;
use farthing_core::{Network, Payment, Reason, Terms, Timestamp};
use farthing_protocol::{Credential, Offer, Paywall};
use farthing_store::StoreError;
use farthing_store::clock::PAYMENT_ID_PREFIX;
use tokio::time::{Instant, sleep};

use super::Purchase;
use super::authorize::Authorization;
use super::recovery_record::SignedRequest;
use super::select_offer::{Candidate, OfferChoice};
use crate::chain_time::{ChainTime, get_chain_time};
use crate::outbox::{self, OutboxDraft};
use crate::{Error, PurchaseTarget, Result};

/// Two Solana payments can produce the same message, which the ledger rejects. Another attempt differs.
const MAX_SIGNING_ATTEMPTS: usize = 4;
/// A transfer that does not fit beside the unconfirmed ones reads the balances again, since they may already reflect
/// some of those. It does so at this interval, for up to this long.
const RESERVED_FUNDS_RETRY_DELAY: Duration = Duration::from_millis(500);
const RESERVED_FUNDS_TIMEOUT: Duration = Duration::from_secs(10);

/// A signed payment that has yet to be committed.
pub(super) struct SignedPayment {
    pub terms: Terms,
    pub payer: String,
    pub signature_record: SignatureRecord,
    pub source: Source,
}

/// Who signed a payment, and how it is sent.
pub(super) enum Source {
    /// The account's key, for a seller.
    Account(SignedRequest),
    /// The account's key, for the wallet to broadcast.
    Transfer(SignedRequest, Box<OutboxDraft>),
    OwnersWallet(SignedRequest),
    /// The account's key, before the ledger was restored from a backup. It is already on chain.
    Recovered,
}

/// An offer, the target that made it, and the address that pays it.
pub(super) struct SelectedOffer {
    pub offer: Offer,
    pub resolved_target: Option<PurchaseTarget>,
    pub offers_sign_in: bool,
    pub payer: String,
}

impl SelectedOffer {
    /// `signed` is absent for a transfer, whose signature is in its transaction.
    pub fn into_prepared(
        self,
        purchase_id: &str,
        signed: Option<Signed>,
        signature_record: SignatureRecord,
        create_source: impl FnOnce(SignedRequest) -> Source,
    ) -> SignedPayment {
        let Self { offer, resolved_target, offers_sign_in, payer } = self;
        let method = offer.get_signing_method(purchase_id);
        let sent = SignedRequest {
            resolved_target,
            credential: signed.map_or(Credential::Direct, |signed| offer.build_credential(purchase_id, signed)),
            offer: offer.get_raw_offer().to_owned(),
            amount: offer.terms.amount,
            retry: RetryProfile {
                expires_at: signature_record.expires_at,
                nonce_space: method.get_nonce_space(),
                is_sequential: method.is_sequential(),
                is_idempotent: offer.is_idempotent,
                offers_sign_in,
            },
        };
        SignedPayment { terms: offer.terms, payer, signature_record, source: create_source(sent) }
    }
}

impl Purchase {
    pub(super) async fn sign_and_authorize(
        &mut self,
        paywall: &Paywall,
        resolved_target: Option<PurchaseTarget>,
    ) -> Result<Authorization> {
        self.check_own_address()?;
        let mut candidates = self.list_candidates(paywall)?;
        let (mut key, mut duplicate_count) = (None, 0);
        let retry_deadline = Instant::now() + RESERVED_FUNDS_TIMEOUT.min(self.wait / 2);
        loop {
            let OfferChoice { candidate, shortfall } =
                self.run_unless_cancelled(self.select_offer(&candidates)).await?;
            let terms = candidate.offer.terms.clone();
            self.terms = Some(terms.clone());
            self.nonce_guard = None;
            if candidate.offer.is_sequential() {
                self.nonce_guard = Some(
                    self.run_unless_cancelled(self.agent.account.balances.get_nonce_lock(terms.network).lock_owned())
                        .await?,
                );
            }
            let time = get_chain_time(&self.agent.account, &candidate.chain, paywall.date, self.wait);
            let time = self.run_unless_cancelled(time).await?;
            self.check_new_signature_differs(&candidate.offer, time.signing_time)?;
            let key = key.get_or_insert_with(|| self.create_key(resolved_target.as_ref(), time));

            let is_affordable = shortfall.is_none();
            let earlier = self.run_unless_cancelled(self.find_earlier_payment(&candidate, time)).await?;
            let lookup_failure = earlier.as_ref().err().cloned();
            let prepared = match earlier {
                Ok(Some(recovered)) => Ok(recovered),
                // An EVM token rejects a used nonce in any case, so only Solana depends on the lookup.
                Err(rejection) if terms.network.evm.is_none() => Err(rejection),
                _ => {
                    let prepare = self.prepare(&key.id, &candidate, shortfall, paywall, resolved_target.clone(), time);
                    self.run_unless_cancelled(prepare).await??
                }
            };
            if prepared.is_err() && is_affordable && lookup_failure.is_none() && candidates.len() > 1 {
                candidates.retain(|other| other.chain.network() != terms.network);
                continue;
            }
            let fits_alone = prepared.is_ok();
            match self.authorize(key.clone(), terms, prepared, time.window_end, lookup_failure).await {
                Err(Error::Store(StoreError::Duplicate)) if duplicate_count + 1 < MAX_SIGNING_ATTEMPTS => {
                    duplicate_count += 1
                }
                Err(Error::Store(StoreError::Duplicate)) => {
                    let message =
                        "The seller's challenge has been answered by another purchase. Repeat the call for a new one.";
                    return Err(Rejection::new(Reason::BadChallenge, message).into());
                }
                Err(Error::Rejected(rejection))
                    if rejection.reason == Reason::InsufficientFunds
                        && fits_alone
                        && Instant::now() < retry_deadline =>
                {
                    self.run_unless_cancelled(sleep(RESERVED_FUNDS_RETRY_DELAY)).await?;
                }
                Ok(Authorization::Recovered) => {
                    return self.query_settlement().await.map(|()| Authorization::Recovered);
                }
                ended => return ended,
            }
        }
    }

    /// The payment's key or a new one, naming the request that is paid: `resolved_target`, if redirects led there.
    pub(super) fn create_key(&self, resolved_target: Option<&PurchaseTarget>, time: ChainTime) -> PurchaseKey {
        let target = resolved_target.unwrap_or(&self.order.target);
        let (method, resource) = (target.get_method(), target.get_resource());
        if let Some(payment) = &self.payment {
            return PurchaseKey { method, resource, ..payment.key.clone() };
        }
        // Ids order the ledger, so one from a clock that is ahead would stay on top of the history.
        let clock = &self.agent.wallet().clock;
        let now = clock.now().min(time.signing_time + CLOCK_TOLERANCE);
        PurchaseKey {
            id: clock.new_id(PAYMENT_ID_PREFIX, now),
            agent: self.agent.name.to_string(),
            request_key: self.order.request_key.clone(),
            fingerprint: self.identity.fingerprint,
            sequence_number: 0,
            method,
            resource,
            created_at: now,
        }
    }

    /// A purchase keeps its payer. The owner's browser wallet replaces that payer for one payment only.
    fn check_own_address(&self) -> Result<()> {
        let is_foreign = |payment: &&Payment| {
            self.agent.account.get_address(payment.terms.network.family()) != payment.payer
                && !(payment.is_paid_by_owner() && payment.can_restart())
        };
        let Some(payment) = self.payment.as_ref().filter(is_foreign) else { return Ok(()) };
        let message = format!(
            "This purchase belongs to {}, whose key this process lacks. Repeat it where that key is set.",
            payment.payer
        );
        Err(Rejection::new(Reason::OtherWallet, message).into())
    }

    /// A second signature for the same offer would only extend the reservation.
    fn check_new_signature_differs(&self, offer: &Offer, now: Timestamp) -> Result<()> {
        let live = self.sent.as_ref().filter(|_| self.get_live_payment().is_some());
        if live.is_some_and(|live| {
            live.retry.is_valid_at(now) && !live.retry.is_sequential && live.offer == offer.get_raw_offer()
        }) {
            return Err(Rejection::new(
                Reason::HttpError,
                "The seller refused a payment on the terms that it still offers.",
            )
            .into());
        }
        Ok(())
    }

    /// A payment of this purchase that is on chain and missing from the ledger, as after a restore from backup.
    async fn find_earlier_payment(
        &self,
        Candidate { offer, chain }: &Candidate,
        time: ChainTime,
    ) -> std::result::Result<Option<SignedPayment>, Rejection> {
        let Some(payment) = self.payment.as_ref().filter(|payment| payment.can_restart()) else { return Ok(None) };
        let (method, payer) =
            (offer.get_signing_method(payment.id()), self.agent.account.get_address(chain.network().family()));
        let order = self.build_chain_request(payment.id(), offer, &method, time);
        let earlier = chain.find_earlier_payment(payer, order, payment.key.created_at).await;
        Ok(earlier.map_err(|error| explain_chain_error(&error, chain.network(), payer))?.map(
            |EarlierPayment { signature_record, amount }| {
                let terms = Terms { amount: amount.unwrap_or(offer.terms.amount), ..offer.terms.clone() };
                SignedPayment { terms, payer: payer.into(), signature_record, source: Source::Recovered }
            },
        ))
    }

    /// The signed payment, or why it cannot be signed.
    async fn prepare(
        &self,
        id: &str,
        Candidate { offer, chain }: &Candidate,
        shortfall: Option<Rejection>,
        paywall: &Paywall,
        resolved_target: Option<PurchaseTarget>,
        time: ChainTime,
    ) -> Result<std::result::Result<SignedPayment, Rejection>> {
        let (account, method) = (&self.agent.account, offer.get_signing_method(id));
        let (order, payer) =
            (self.build_chain_request(id, offer, &method, time), account.get_address(chain.network().family()));
        let explain = |error| explain_chain_error(&error, chain.network(), payer);

        if let Some(rejection) = shortfall {
            return Ok(Err(rejection));
        }
        let acceptance = SelectedOffer {
            offer: offer.clone(),
            resolved_target,
            offers_sign_in: paywall.siwx.is_some(),
            payer: payer.into(),
        };
        let prepared = if matches!(method, Method::Direct { .. }) {
            let draft = Box::pin(outbox::prepare_draft(account, &**chain, order)).await?;
            draft.map(|(draft, signature_record)| {
                acceptance.into_prepared(id, None, signature_record, |sent| Source::Transfer(sent, draft.into()))
            })
        } else {
            let signed = chain.sign(account.keys(), order).await;
            signed.map(|(signed, signature_record)| {
                acceptance.into_prepared(id, Some(signed), signature_record, Source::Account)
            })
        };
        Ok(prepared.map_err(explain))
    }

    pub(super) fn build_chain_request<'a>(
        &'a self,
        purchase_id: &'a str,
        offer: &'a Offer,
        method: &'a Method,
        time: ChainTime,
    ) -> farthing_chain::PaymentRequest<'a> {
        let now = self.agent.wallet().clock.now();
        farthing_chain::PaymentRequest {
            purchase_id,
            terms: &offer.terms,
            method,
            not_after: Some(
                offer.expires_at_ms.map_or(time.max_expiry, |expiry| time.max_expiry.min(Timestamp(expiry))),
            ),
            live_signature: self.get_live_payment().and_then(|payment| payment.signature.as_ref()),
            // A purchase that has waited or failed is off the fast path, and may have failed on stale chain data.
            bypasses_cache: self.payment.is_some(),
            is_approved: self.payment.as_ref().is_some_and(|payment| payment.is_approved_for(&offer.terms, now)),
            now: time.signing_time,
        }
    }
}

pub(super) fn explain_chain_error(error: &farthing_chain::Error, network: &Network, payer: &str) -> Rejection {
    match error {
        farthing_chain::Error::Unsignable(why) => {
            Rejection::new(Reason::NoSupportedOffer, format!("This cannot be paid: {why}."))
        }
        farthing_chain::Error::InsufficientGas(missing) => {
            let message = format!(
                "Fees on {} need {missing} more. Ask the owner to send that to {payer}; then repeat the call.",
                network.title
            );
            Rejection::new(Reason::InsufficientFunds, message)
        }
        farthing_chain::Error::InsufficientUsdc(missing) => {
            let message = format!(
                "The wallet has too little USDC. Ask the owner to send at least ${missing} on {} to {payer}; then repeat the call.",
                network.title
            );
            Rejection::new(Reason::InsufficientFunds, message)
        }
        farthing_chain::Error::FeeTooHigh { .. } => Rejection::new(
            Reason::FeeTooHigh,
            format!("On {}, {error}. Repeat the call when fees are lower.", network.title),
        ),
        farthing_chain::Error::NoTokenAccount(rent) => Rejection::new(
            Reason::NewRecipient,
            format!("The recipient has no USDC token account. Opening one costs {rent} beside the amount."),
        ),
        error => Rejection::new(
            Reason::Unreachable,
            format!("Paying on {network} needs its RPC, and {error}. Try again later."),
        ),
    }
}

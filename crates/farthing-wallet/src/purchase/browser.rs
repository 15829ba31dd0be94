//! Paying for a purchase that waits with the owner's own browser wallet.

use std::time::Duration;

use farthing_chain::UnsignedPayment;
use farthing_core::outcome::Rejection;
use farthing_core::payment::State;
use farthing_core::{Payment, Reason, Timestamp};
use farthing_protocol::{Offer, parse_typed_address};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::probe::ProbeResult;
use super::recovery_record_v1::{TargetV1, decode_optional};
use super::sign::{SelectedOffer, Source, explain_chain_error};
use super::{Access, Purchase, Start};
use crate::chain_time::get_chain_time;
use crate::history::payment_not_found;
use crate::{Account, Report, Result};

/// A payment for the owner's browser wallet to sign.
#[derive(Clone, Debug, Serialize)]
pub struct BrowserDraft {
    /// Is returned with the signature. It is encrypted, so any process can accept it and nobody can alter it.
    pub ticket: String,
    pub to_sign: Value,
}

#[derive(Serialize, Deserialize)]
struct Ticket {
    offer: Offer,
    #[serde(rename = "moved")]
    resolved_target: Option<TargetV1>,
    payer: String,
    draft: UnsignedPayment,
    expires_at_ms: i64,
}

/// How long the owner may take to sign.
const TICKET_LIFETIME: Duration = Duration::from_secs(10 * 60);
/// A blockhash is valid for about 30 s, of which the seller needs the rest.
const BLOCKHASH_LIFETIME: Duration = Duration::from_secs(20);

fn get_ticket_purpose(payment_id: &str) -> String {
    format!("ticket {payment_id}")
}

impl Account {
    /// Probes the seller again, and prepares a payment on the waiting terms or better for `payer` to sign.
    pub async fn prepare_browser_payment(&self, id: &str, payer: &str) -> Result<BrowserDraft> {
        let (payment, mut purchase) = self.load_waiting(id).await?;
        let payer = parse_typed_address(payment.terms.network, payer)
            .map_err(|why| Rejection::invalid("the paying account", why))?;
        if !purchase.order.accepts_browser_wallet() {
            let why = "a transfer or a session can only be paid from the agents' wallet; approve it or deny it";
            return Err(Rejection::invalid("this payment", why).into());
        }
        purchase.order.access = Access::Pay;
        let changed = || {
            Rejection::new(
                Reason::Superseded,
                "The seller no longer offers these terms. Deny this, and have the agent ask again.",
            )
        };
        let probe_result = tokio::time::timeout(purchase.wait, purchase.send_unpaid_request()).await;
        let probe_result = probe_result
            .map_err(|_| Rejection::new(Reason::Unreachable, "The seller does not respond. Try again later."))?;
        let ProbeResult::Paywall(mut paywall, resolved_target) = probe_result? else { return Err(changed().into()) };
        paywall.offers.retain(|offer| payment.terms.cover(&offer.terms));
        let candidate =
            purchase.list_candidates(&paywall).ok().and_then(|mut candidates| candidates.pop()).ok_or_else(changed)?;

        let (chain, offer) = (candidate.chain, candidate.offer);
        if let Some(balance) = chain.get_balance(&payer).await.ok().filter(|balance| balance.usdc < offer.terms.amount)
        {
            let message = format!(
                "That account has ${} of USDC on {}, and this costs ${}.",
                balance.usdc,
                chain.network().title,
                offer.terms.amount
            );
            return Err(Rejection::new(Reason::InsufficientFunds, message).into());
        }
        let method = offer.get_signing_method(payment.id());
        let time = get_chain_time(self, &chain, paywall.date, purchase.wait).await;
        let draft = chain
            .prepare_unsigned_payment(&payer, purchase.build_chain_request(payment.id(), &offer, &method, time))
            .await;
        let draft = draft.map_err(|error| explain_chain_error(&error, chain.network(), &payer))?;
        let lifetime = if chain.network().evm.is_some() { TICKET_LIFETIME } else { BLOCKHASH_LIFETIME };
        let resolved_target = resolved_target.as_ref().map(TargetV1::encode);
        let ticket = Ticket { offer, resolved_target, payer, draft, expires_at_ms: (self.wallet.now() + lifetime).0 };
        let encrypted = self.wallet.master_key.encrypt_json(&get_ticket_purpose(payment.id()), &ticket);
        Ok(BrowserDraft { ticket: hex::encode(encrypted), to_sign: ticket.draft.to_sign })
    }

    /// Makes the purchase with what the browser wallet has signed, unless it has gone ahead meanwhile.
    pub async fn pay_from_browser(&self, id: &str, ticket: &str, signed: &str, wait: Duration) -> Report {
        let (account, id, ticket, signed) =
            (self.clone(), id.to_owned(), hex::decode(ticket).unwrap_or_default(), signed.to_owned());
        self.run_detached(&id.clone(), wait, async move {
            let Ok((payment, mut purchase)) = account.load_waiting(&id).await else {
                return Ok(account.get_payment(&id, 0).await);
            };
            let ticket =
                account.wallet.master_key.decrypt_json::<Ticket>(&get_ticket_purpose(payment.id()), &ticket).ok();
            let ticket = ticket.filter(|ticket| account.wallet.now() < Timestamp(ticket.expires_at_ms));
            let stale =
                || Rejection::invalid("this payment", "it was prepared too long ago; reload the page and sign again");
            let Ticket { offer, resolved_target, payer, draft, .. } = ticket.ok_or_else(stale)?;
            let resolved_target = decode_optional(resolved_target, TargetV1::decode).ok_or_else(stale)?;
            let chain = account.wallet.chain(offer.terms.network).ok_or_else(stale)?;
            let (signed, signature_record) = chain
                .attach_signature(&draft, &signed)
                .map_err(|error| explain_chain_error(&error, chain.network(), &payer))?;
            let time = get_chain_time(&account, chain, None, purchase.wait).await;
            let key = purchase.create_key(resolved_target.as_ref(), time);
            let acceptance = SelectedOffer { offer, resolved_target, offers_sign_in: false, payer };
            let prepared = acceptance.into_prepared(payment.id(), Some(signed), signature_record, Source::OwnersWallet);
            if !matches!(&prepared.source, Source::OwnersWallet(sent) if sent.retry.is_valid_at(time.signing_time)) {
                return Err(stale().into());
            }
            purchase.start = Start::Signed(Box::new((key, prepared)));
            Ok(purchase.start().await)
        })
        .await
    }

    async fn load_waiting(&self, id: &str) -> Result<(Payment, Purchase)> {
        let payment = self.find_payment(id).await?.ok_or_else(payment_not_found)?;
        let purchase = self.resume_as_owner(&payment).await?.filter(|_| payment.state == State::AwaitingApproval);
        Ok((
            payment,
            purchase.ok_or_else(|| {
                Rejection::new(Reason::NotFound, "This purchase no longer waits for a decision. Reload the page.")
            })?,
        ))
    }
}

//! The one result of a purchase, which tools, commands and pages all render.

use farthing_core::outcome::Rejection;
use farthing_core::payment::State;
use farthing_core::{Outcome, Payment, Reason, Terms, Timestamp};
use farthing_store::responses;
use serde::Serialize;
use serde_json::Value;

use crate::response::Page;
use crate::{Account, Media, Result, StoredResponse};

/// The result of a call. Text from the seller is in `seller_message`, `input` and `result`, and nowhere else.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Describes the purchase, not the call. `false` means that nothing was or can be charged, and `null` that the
    /// status of a signed payment is not known yet.
    pub paid: Option<bool>,
    /// This is an earlier purchase, and the call signed nothing that could be charged on top of it.
    pub replayed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payment_id: Option<String>,
    /// Where the owner decides. It is a path until [`Report::link_from`] has given it an origin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pay_link: Option<String>,
    /// Where the owner adds money. A path likewise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fund_link: Option<String>,
    /// The session that was opened or used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payment: Option<Entry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// `base64`, where this page of the response is not text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<usize>,
    /// The length of a response that has more pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seller_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    /// Last, so that a host that cuts a result short keeps the receipt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    /// In place of `result`, for an image or a sound.
    #[serde(skip)]
    pub media: Option<Media>,
    /// For reading the whole response with [`Account::read_response`].
    #[serde(skip)]
    pub response: Option<StoredResponse>,
    /// It has a response that awaits [`crate::Agent::ack`].
    #[serde(skip)]
    pub is_unacknowledged: bool,
}

/// A ledger entry as callers see it.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub id: String,
    pub state: State,
    /// The chain, and not just the seller's receipt, shows that state.
    pub verified: bool,
    pub delivered: bool,
    #[serde(flatten)]
    pub terms: Terms,
    pub payer: String,
    pub resource: String,
    pub agent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_key: Option<String>,
    pub testnet: bool,
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settled_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transaction: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explorer_url: Option<String>,
}

impl From<&Payment> for Entry {
    fn from(payment: &Payment) -> Self {
        let (origin, network) = (&payment.key, payment.terms.network);
        let transaction = payment.get_transaction().map(str::to_owned);
        Self {
            id: origin.id.clone(),
            state: payment.state,
            verified: payment.is_verified(),
            delivered: payment.is_delivered(),
            terms: payment.terms.clone(),
            payer: payment.payer.clone(),
            resource: origin.resource.clone(),
            agent: origin.agent.clone(),
            request_key: origin.request_key.clone(),
            testnet: network.testnet,
            created_at: origin.created_at,
            settled_at: payment.settled_at,
            explorer_url: transaction.as_deref().map(|id| network.explorer_url(id)),
            transaction,
        }
    }
}

impl Report {
    /// A call that stopped, and is known to belong to no purchase.
    pub fn without_purchase(rejection: Rejection) -> Self {
        // Without the ledger, nobody can say that an earlier call signed nothing.
        let paid = (rejection.reason != Reason::StoreUnavailable).then_some(false);
        Self { paid, ..Self::of_unknown_purchase(rejection) }
    }

    /// A call that stopped, and may belong to a purchase that has been paid.
    pub fn of_unknown_purchase(rejection: Rejection) -> Self {
        Self::new(rejection.reason.outcome()).with_rejection(rejection)
    }

    /// Makes `rejection` the outcome of the call. What the report says of the payment stays.
    pub(crate) fn with_rejection(self, Rejection { reason, message }: Rejection) -> Self {
        Self {
            outcome: reason.outcome(),
            reason: Some(reason),
            message: Some(message),
            pay_link: None,
            fund_link: (reason == Reason::InsufficientFunds).then(|| "/fund".into()),
            status: None,
            seller_message: None,
            is_unacknowledged: false,
            ..self
        }
    }

    pub(crate) fn new(outcome: Outcome) -> Self {
        Self {
            outcome,
            reason: None,
            message: None,
            paid: None,
            replayed: false,
            payment_id: None,
            pay_link: None,
            fund_link: None,
            session_id: None,
            terms: None,
            payment: None,
            resource: None,
            status: None,
            content_type: None,
            encoding: None,
            next_offset: None,
            total_bytes: None,
            seller_message: None,
            input: None,
            result: None,
            media: None,
            response: None,
            is_unacknowledged: false,
        }
    }

    pub fn has_link(&self) -> bool {
        self.pay_link.is_some() || self.fund_link.is_some()
    }

    /// Makes the links absolute.
    pub fn link_from(&mut self, origin: &str) {
        self.pay_link.iter_mut().chain(&mut self.fund_link).for_each(|path| path.insert_str(0, origin));
    }

    /// The report of `payment`, without its response.
    pub(crate) fn of(payment: &Payment, now: Timestamp) -> Self {
        let outcome = payment.get_outcome(now);
        let message =
            [payment.explanation.as_deref(), get_advice(payment, outcome)].into_iter().flatten().collect::<Vec<_>>();
        Self {
            reason: payment.reason.filter(|_| outcome != Outcome::Ok),
            message: Some(message.join(" ")).filter(|message| !message.is_empty()),
            paid: payment.get_paid(),
            replayed: true,
            payment_id: Some(payment.id().to_owned()),
            pay_link: (outcome == Outcome::NeedsApproval).then(|| format!("/pay/{}", payment.id())),
            terms: Some(payment.terms.clone()),
            payment: Some(payment.into()),
            resource: Some(payment.key.resource.clone()),
            status: payment.status,
            seller_message: payment.seller_message.clone(),
            is_unacknowledged: outcome == Outcome::Ok && !payment.is_acknowledged,
            ..Self::new(outcome)
        }
    }

    pub(crate) fn add_message(&mut self, sentence: &str) {
        self.message = Some(self.message.take().map_or(sentence.into(), |earlier| format!("{earlier} {sentence}")));
    }
}

/// What to do next.
fn get_advice(payment: &Payment, outcome: Outcome) -> Option<&'static str> {
    Some(match (outcome, payment.reason) {
        (Outcome::Ok, _) if payment.state == State::Void => "The seller never took the payment, and no longer can.",
        (Outcome::Ok, _) => return None,
        (Outcome::NeedsApproval, _) if payment.approved_at.is_some() => {
            "The owner has approved this, and it has not been bought yet. Repeat the call to buy it."
        }
        (Outcome::NeedsApproval, _) => {
            "Nothing is signed. Give the owner the pay_link, then repeat this call unchanged."
        }
        (Outcome::Pending, _) if payment.state == State::Settled => {
            "The seller has been paid, and its answer has not come yet. Repeat this call unchanged to collect it."
        }
        (Outcome::Pending, _) => {
            "The payment is signed and may yet settle. Repeat this call unchanged: that never pays twice."
        }
        (Outcome::Undelivered, _) if payment.status.is_none() && payment.explanation.is_none() => {
            "The payment settled, and the ledger has no answer to it: farthing may have stopped before it could store one. \
             A new request_key would pay again, so tell the owner."
        }
        (Outcome::Undelivered, _) => {
            "The seller took the payment and did not deliver. The transaction is the evidence. A new request_key would pay \
             again, so tell the owner, or choose another seller."
        }
        (_, Some(Reason::Denied)) => "The owner denied this purchase. Do not ask for it again.",
        (_, Some(Reason::Superseded)) => {
            "Nothing was charged, and the owner is asked again under a new id. Repeat the call for that one."
        }
        (_, Some(Reason::AgentRevoked)) => "The owner revoked the agent that asked for this.",
        (_, Some(Reason::Lapsed)) => "The owner did not decide within a day. Repeat the call to ask again.",
        _ => "The chain shows that the payment never settled, and it no longer can. Repeat the call to try again.",
    })
}

impl Account {
    /// At most `length` bytes of a response, from `offset`.
    pub async fn read_response(&self, answer: &StoredResponse, offset: usize, length: usize) -> Result<Vec<u8>> {
        answer.read(&self.wallet.store, offset..offset.saturating_add(length)).await
    }

    /// The report of `payment` with the page at `offset`. The response is read from the store unless it is given.
    pub(crate) async fn report(&self, payment: &Payment, response: Option<StoredResponse>, offset: usize) -> Report {
        let (now, unstored) = (self.wallet.now(), self.wallet.unstored_responses.lock().get(payment.id()).cloned());
        let (mut report, response) = match (&payment.response_id, unstored) {
            (None, None) => return Report::of(payment, now),
            (None, Some(answer)) => {
                let explanation =
                    "The ledger takes no writes, so keep this copy of the answer. This process stores it once it can.";
                let delivered = Payment {
                    response_id: Some(answer.id.clone()),
                    explanation: Some(explanation.into()),
                    ..payment.clone()
                };
                (Report { is_unacknowledged: false, ..Report::of(&delivered, now) }, Ok(Some(answer)))
            }
            (Some(id), _) => match response.filter(|response| response.id == *id) {
                None => (Report::of(payment, now), self.find_response(id).await),
                downloaded => (Report::of(payment, now), Ok(downloaded)),
            },
        };
        let shown = match response {
            Ok(Some(response)) => self.show(&mut report, response, offset).await,
            Ok(None) => {
                report.reason = Some(Reason::Pruned);
                report.add_message("The owner has pruned the answer. Buying it again takes a new request_key.");
                Ok(())
            }
            Err(error) => Err(error),
        };
        match shown {
            Ok(()) => report,
            Err(error) => report.with_rejection(error.into()),
        }
    }

    /// The report of a free response.
    pub(crate) async fn report_free(&self, answer: StoredResponse, is_useful: bool, offset: usize) -> Result<Report> {
        let fail = |message: String| Report::without_purchase(Rejection::new(Reason::HttpError, message));
        let mut report = match answer.status {
            _ if is_useful => Report { paid: Some(false), ..Report::new(Outcome::Ok) },
            200..300 => fail("The tool reported an error and asked for no payment. Check its arguments.".into()),
            status => fail(format!("The seller answered {status} and asked for no payment. Check the request.")),
        };
        self.show(&mut report, answer, offset).await?;
        Ok(report)
    }

    pub(crate) async fn find_response(&self, id: &str) -> Result<Option<StoredResponse>> {
        let (account, id, now) = (self.id, id.to_owned(), self.wallet.clock.now());
        Ok(self.wallet.store.read(move |db| responses::get(db, account, &id, now)).await?.map(StoredResponse::from))
    }

    async fn show(&self, report: &mut Report, answer: StoredResponse, offset: usize) -> Result<()> {
        if offset > answer.size {
            return Err(Rejection::invalid(
                "offset",
                format!("the answer has {} bytes; pass a next_offset", answer.size),
            )
            .into());
        }
        let page = Page::of(&answer, &self.wallet.store, offset).await?;
        (report.result, report.media, report.next_offset) = (page.result, page.media, page.next_offset);
        report.total_bytes = report.next_offset.map(|_| answer.size);
        report.encoding = page.is_base64.then_some("base64");
        (report.resource, report.status) = (Some(answer.resource.clone()), Some(answer.status));
        report.content_type.clone_from(&answer.content_type);
        report.response = Some(answer);
        Ok(())
    }
}

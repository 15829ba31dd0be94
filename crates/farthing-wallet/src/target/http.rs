//! A request over plain HTTP.

use farthing_core::Network;
use farthing_http::{Exchange, RequestCredentials, SendError, get_root_cause, read_date, read_up_to};
use farthing_protocol::{Credential, MAX_CHALLENGE_BYTES, Paywall, Receipt};
use http::{HeaderName, HeaderValue, StatusCode};

use super::{CallCredentials, PurchaseTarget, Reply, SellerResponse};
use crate::response::{DownloadOptions, download};
use crate::{Agent, Request};

pub(super) async fn call(
    agent: &Agent,
    request: &Request,
    options: DownloadOptions<'_>,
    credentials: CallCredentials<'_>,
) -> Result<SellerResponse, SendError> {
    let network = credentials.payment.map(|(_, network)| network);
    let mut exchange = agent.wallet().sellers.send(request, build_headers(credentials)).await?;
    let (receipt, resolved_target) =
        (read_receipt(&exchange, network), exchange.redirected.take().map(PurchaseTarget::Http));
    Ok(SellerResponse { reply: read(agent, exchange, options).await?, receipt, resolved_target })
}

/// The wallet's headers, with the payment among them if it travels as one.
pub(super) fn build_headers(
    CallCredentials { mut secrets, payment, .. }: CallCredentials<'_>,
) -> RequestCredentials<'_> {
    if let Some((Credential::Header { name, value }, _)) = payment {
        secrets.headers.extend(HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok()));
    }
    secrets
}

pub(super) fn read_receipt(exchange: &Exchange, network: Option<&Network>) -> Option<Receipt> {
    exchange
        .first_headers
        .iter()
        .chain([exchange.response.headers()])
        .find_map(|headers| Receipt::from_http(headers, network?))
}

pub(super) async fn read(
    agent: &Agent,
    Exchange { mut response, .. }: Exchange,
    options: DownloadOptions<'_>,
) -> Result<Reply, SendError> {
    let status = response.status();
    // Official sellers return 412 to a Permit2 payment that lacks its allowance.
    let is_paywall = status == StatusCode::PAYMENT_REQUIRED
        || (status == StatusCode::PRECONDITION_FAILED && Paywall::from_http(response.headers(), b"").is_ok());
    if !is_paywall {
        let stored = download(agent, options, response).await?;
        return Ok(if status.is_success() { Reply::Success(stored) } else { Reply::Failure(stored) });
    }
    let mut body = Vec::new();
    let read = read_up_to(&mut response, &mut body, MAX_CHALLENGE_BYTES).await;
    read.map_err(|error| farthing_http::unreachable_error(response.url(), &get_root_cause(&error)))?;
    let paywall = Paywall::from_http(response.headers(), &body);
    Ok(Reply::Paywall(paywall.map(|paywall| Box::new(Paywall { date: read_date(&response), ..paywall }))))
}

//! One purchase, as its owner sees it.

use farthing_core::Payment;
use serde::Serialize;

use super::recovery_record::RecoveryRecord;
use crate::history::payment_not_found;
use crate::{Account, PurchaseHistory, PurchaseTarget, Result, StoredResponse};

const MAX_PREVIEW_BYTES: usize = 16 << 10;

/// The details of one purchase.
#[derive(Clone, Debug)]
pub struct Details {
    pub payment: Payment,
    /// Present until the purchase is delivered or void.
    pub request: Option<RequestPreview>,
    /// Whether the owner's browser wallet can pay for it, while it waits.
    pub accepts_browser_wallet: bool,
    pub record: PurchaseHistory,
    pub response: Option<StoredResponse>,
}

/// What the agent asks for, less the values of its headers.
#[derive(Clone, Debug, Serialize)]
pub struct RequestPreview {
    pub tool: Option<String>,
    pub header_names: Vec<String>,
    /// The start of the body, or a transfer's memo.
    pub body: String,
}

impl Account {
    pub async fn get_details(&self, id: &str) -> Result<Details> {
        let payment = self.find_payment(id).await?.ok_or_else(payment_not_found)?;
        let order = RecoveryRecord::load(self, payment.id()).await?.map(|recovery_record| recovery_record.order);
        let request = order.as_ref().map(|order| build_preview(&order.target));
        let accepts_browser_wallet = order.is_some_and(|order| order.accepts_browser_wallet());
        let (account, resource) = (self.id, payment.key.resource.clone());
        let record = self
            .wallet
            .store
            .read(move |db| farthing_store::totals::get_purchase_history(db, account, &resource))
            .await?;
        let answer = match &payment.response_id {
            Some(answer) => self.find_response(answer).await?,
            None => None,
        };
        Ok(Details { payment, request, accepts_browser_wallet, record, response: answer })
    }
}

fn build_preview(target: &PurchaseTarget) -> RequestPreview {
    let request = target.get_request();
    let body = match target {
        PurchaseTarget::Transfer(transfer) => transfer.memo.clone().unwrap_or_default(),
        _ => request.map_or(String::new(), |request| {
            let more = if request.body.len() > MAX_PREVIEW_BYTES {
                format!("… ({} bytes in all)", request.body.len())
            } else {
                String::new()
            };
            format!("{}{more}", String::from_utf8_lossy(&request.body[..request.body.len().min(MAX_PREVIEW_BYTES)]))
        }),
    };
    RequestPreview {
        tool: if let PurchaseTarget::Tool(call) = target { Some(call.name.clone()) } else { None },
        header_names: request.into_iter().flat_map(|request| request.headers.keys()).map(ToString::to_string).collect(),
        body,
    }
}

//! Each tool's call: arguments in, one wallet operation, a result out.

use std::time::Duration;

use farthing_core::outcome::Rejection;
use farthing_discovery::{self as discovery, Discovery, Search};
use farthing_wallet::settings::SESSION_TTL_SECONDS;
use farthing_wallet::{
    Access, Agent, HistoryQuery, IntentOrder, IntentReport, MAX_RESPONSE_BYTES, Order, PurchaseReference,
    PurchaseTarget, Report, Request, SessionTerms, Transfer,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::arguments::Arguments;
use super::tools::ToolName;

const DEFAULT_HISTORY_LIMIT: usize = 20;

pub(super) enum Reply {
    Report(Box<Report>),
    Intent(Box<IntentReport>),
    Data(Value),
}

impl From<Report> for Reply {
    fn from(report: Report) -> Self {
        Self::Report(Box::new(report))
    }
}

pub(super) fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("tool results serialize to JSON")
}

pub(super) async fn call_tool(
    agent: &Agent,
    discovery: &Discovery,
    name: ToolName,
    arguments: &Arguments,
) -> Result<Reply, Rejection> {
    Ok(match name {
        ToolName::WalletStatus => Reply::Data(to_json(&agent.get_status().await?)),
        ToolName::FindServices => {
            let search = Search {
                query: arguments.parse_required("query")?,
                kind: arguments.parse_optional("type")?,
                network: arguments.get_text("network")?,
                max_price: arguments.parse_optional("max_price_usdc")?,
                limit: arguments.get_integer("limit", discovery::LIMITS)?.unwrap_or(discovery::DEFAULT_LIMIT),
            };
            Reply::Data(to_json(&discovery.find_services(agent.get_account_id(), search).await?))
        }
        ToolName::PayAndCall => agent.purchase(parse_order(arguments, "resource_url")?).await.into(),
        ToolName::X402Pay => agent.purchase(parse_order(arguments, "url")?).await.into(),
        ToolName::GetPayment => {
            let offset = arguments.get_integer("offset", 0..=MAX_RESPONSE_BYTES)?.unwrap_or(0);
            agent.get_payment_unacknowledged(&arguments.parse_required::<String>("payment_id")?, offset).await.into()
        }
        ToolName::GetTransactionHistory => {
            let query = HistoryQuery {
                limit: arguments.get_integer("limit", 1..=100)?.unwrap_or(DEFAULT_HISTORY_LIMIT),
                state: arguments.parse_optional("state")?,
                cursor: arguments.get_text("cursor")?,
                ..HistoryQuery::default()
            };
            Reply::Data(to_json(&agent.list_payments(query).await?))
        }
        ToolName::SessionStart => {
            let ttl = arguments.get_integer("ttl_seconds", SESSION_TTL_SECONDS)?.map(Duration::from_secs);
            let terms =
                SessionTerms { scope: arguments.parse_optional("scope")?, ttl, label: arguments.get_text("label")? };
            Box::pin(agent.start_session(parse_order(arguments, "endpoint")?, terms)).await.into()
        }
        ToolName::SessionFetch => {
            let access = Access::Session(arguments.parse_required("session_id")?);
            agent.purchase(Order { access, ..parse_order(arguments, "url")? }).await.into()
        }
        ToolName::SessionStatus => {
            Reply::Data(to_json(&agent.get_session_status(arguments.get_text("session_id")?.as_deref()).await?))
        }
        ToolName::SessionEnd => {
            let id: String = arguments.parse_required("session_id")?;
            agent.end_session(&id).await?;
            Reply::Data(json!({ "session_id": id, "ended": true }))
        }
        ToolName::SendPayment => {
            let (network, to): (String, String) =
                (arguments.parse_required("network")?, arguments.parse_required("to")?);
            let transfer = Transfer::new(
                agent,
                &network,
                &to,
                arguments.parse_required("amount_usdc")?,
                arguments.get_text("memo")?,
            )?;
            let order = Order {
                request_key: arguments.get_text("request_key")?,
                ..build_deferred_order(PurchaseTarget::Transfer(transfer))
            };
            agent.purchase(order).await.into()
        }
        ToolName::ArcPayment => {
            let order = IntentOrder {
                request_key: arguments.parse_required("request_key")?,
                payer_wallet: arguments.parse_required("payer_wallet")?,
                recipient: arguments.parse_required("recipient")?,
                amount: arguments.parse_required("amount_usdc")?,
                purpose: arguments.parse_required("purpose")?,
                network: arguments.get_text("network")?,
            };
            Reply::Intent(agent.prepare_transfer(order).await?.into())
        }
        ToolName::ArcPaymentSubmit => {
            let (id, hash): (String, String) =
                (arguments.parse_required("business_intent_id")?, arguments.parse_required("transaction_hash")?);
            Reply::Intent(agent.submit_transfer(&id, &hash).await?.into())
        }
    })
}

/// Reports a rejected call, with the state of the purchase that its valid arguments refer to.
pub(super) async fn reject_call(agent: &Agent, name: ToolName, arguments: &Arguments, rejection: Rejection) -> Report {
    let read_text = |name| arguments.get_text(name).ok().flatten();
    let reference = match name {
        ToolName::GetPayment => {
            PurchaseReference { payment_id: read_text("payment_id"), ..PurchaseReference::default() }
        }
        ToolName::PayAndCall | ToolName::X402Pay | ToolName::SessionStart | ToolName::SendPayment => {
            PurchaseReference {
                payment_id: None,
                request_key: read_text("request_key"),
                target: ["resource_url", "url", "endpoint"]
                    .iter()
                    .find_map(|url_name| parse_target(arguments, url_name).ok()),
            }
        }
        _ => return Report::without_purchase(rejection),
    };
    agent.reject(rejection, reference).await
}

fn parse_target(arguments: &Arguments, url_name: &str) -> Result<PurchaseTarget, Rejection> {
    let url: String = arguments.parse_required(url_name)?;
    let request = Request::new(
        &url,
        arguments.get_text("method")?.as_deref(),
        &arguments.get_pairs("headers")?,
        arguments.get_body("body"),
    )?;
    PurchaseTarget::new(request, arguments.get_text("tool")?.as_deref())
}

/// The paying tools are one operation under several names. What a tool does not declare is absent here.
fn parse_order(arguments: &Arguments, url_name: &str) -> Result<Order, Rejection> {
    let target = parse_target(arguments, url_name)?;
    Ok(Order {
        access: if arguments.get_flag("skip_session_check")? { Access::Pay } else { Access::ReuseOrPay },
        max_usd: arguments.parse_optional("max_usd")?,
        request_key: arguments.get_text("request_key")?,
        dry_run: arguments.get_flag("dry_run")?,
        wait: arguments.get_integer("timeout_ms", 1000..=60_000)?.map(Duration::from_millis),
        ..build_deferred_order(target)
    })
}

/// An order whose response `PendingDeliveries` acknowledges once it is written.
fn build_deferred_order(target: PurchaseTarget) -> Order {
    Order { defers_ack: true, ..Order::new(target) }
}

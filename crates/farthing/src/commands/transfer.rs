//! `send`, and `transfer` for what the user signs.

use std::process::ExitCode;

use anyhow::Result;
use farthing_core::text::to_single_line;
use farthing_server::links;
use farthing_wallet::{
    Account, Intent, IntentOrder, IntentReport, IntentState, LOCAL_AGENT, Order, PurchaseTarget, Transfer,
};
use serde_json::json;

use super::report::{Destination, deliver_response, report_rejection};
use crate::cli::{Send, TransferCommand};
use crate::output::{Output, format_table};

const MAX_LISTED: usize = 200;

pub async fn send_transfer(account: &Account, flags: Send, output: Output) -> Result<ExitCode> {
    let transfer = match Transfer::new(
        &account.agent(farthing_wallet::LOCAL_AGENT),
        &flags.network,
        &flags.to,
        flags.amount,
        flags.memo,
    ) {
        Ok(transfer) => transfer,
        Err(rejection) => return report_rejection(account, rejection.into(), Some(flags.request_key), output).await,
    };
    let order = Order { request_key: Some(flags.request_key), ..Order::new(PurchaseTarget::Transfer(transfer)) };
    deliver_response(account, account.agent(LOCAL_AGENT).purchase(order).await, Destination::default(), output).await
}

pub async fn run(account: &Account, command: TransferCommand, output: Output) -> Result<ExitCode> {
    let mut report = match command {
        TransferCommand::Prepare { recipient, amount, payer, purpose, request_key, network } => {
            let order = IntentOrder { request_key, payer_wallet: payer, recipient, amount, purpose, network };
            account.agent(LOCAL_AGENT).prepare_transfer(order).await?
        }
        TransferCommand::Submit { id, hash } => IntentReport::new(&account.submit_transfer(&id, &hash).await?, false),
        TransferCommand::Rebind { id, hash } => IntentReport::new(&account.rebind_transfer(&id, &hash).await?, false),
        TransferCommand::Show { id } => IntentReport::new(&account.get_intent(&id).await?, true),
        TransferCommand::List => return list_transfers(account, output).await,
    };
    report.link_from(&links::get_origin(&account.wallet.settings));
    output.print(&report, |report| {
        let next = match report.state {
            IntentState::Ready => format!(
                "Sign it at {} (`farthing console` serves it).",
                report.signing_url.as_deref().unwrap_or_default()
            ),
            IntentState::Unknown => {
                "Its transaction is not final yet. Submit the same hash again, and do not sign again.".into()
            }
            IntentState::Committed => {
                report.settlement.as_ref().and_then(|proof| proof["explorer_url"].as_str()).unwrap_or_default().into()
            }
            IntentState::FailedSafe => {
                "Its transaction reverted, and no USDC moved. Prepare another under a new key.".into()
            }
        };
        format!(
            "{}: ${} to {}\n{}\n{next}",
            report.state, report.amount_usdc, report.recipient, report.business_intent_id
        )
    })
}

async fn list_transfers(account: &Account, output: Output) -> Result<ExitCode> {
    let (intents, origin) = (account.list_intents(MAX_LISTED).await?, links::get_origin(&account.wallet.settings));
    let mut reports: Vec<_> = intents.iter().map(|intent| IntentReport::new(intent, true)).collect();
    reports.iter_mut().for_each(|report| report.link_from(&origin));
    let row = |intent: &Intent| {
        [
            intent.state.to_string(),
            format!("${}", intent.amount),
            intent.network.to_string(),
            intent.id.clone(),
            to_single_line(&intent.purpose, 60),
        ]
    };
    output.print(&json!({ "transfers": reports }), |_| {
        if intents.is_empty() {
            "No transfers.".into()
        } else {
            format_table(Some(["STATE", "AMOUNT", "NETWORK", "ID", "PURPOSE"]), intents.iter().map(row))
        }
    })
}

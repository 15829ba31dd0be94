//! `session`.

use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use farthing_core::Timestamp;
use farthing_core::text::to_single_line;
use farthing_wallet::{Access, Account, LOCAL_AGENT, Order, SessionStatus, SessionTerms, verify_session_token};
use serde_json::json;

use super::input::read_input;
use super::pay::{build_order, build_request};
use super::report::{Destination, deliver_response, report_rejection};
use crate::cli::OwnSessionCommand;
use crate::output::{Output, format_table};

const MAX_TOKEN_BYTES: usize = 64 << 10;

pub async fn run(account: &Account, command: OwnSessionCommand, output: Output) -> Result<ExitCode> {
    let agent = account.agent(LOCAL_AGENT);
    match command {
        OwnSessionCommand::Start { http, conditions, scope, ttl_seconds, label } => {
            let order = match build_request(&http).await {
                Ok(request) => build_order(request.into(), conditions),
                Err(error) => return report_rejection(account, error, conditions.request_key, output).await,
            };
            let destination = Destination::new(http.output)?;
            let report = agent
                .start_session(order, SessionTerms { scope, ttl: ttl_seconds.map(Duration::from_secs), label })
                .await;
            deliver_response(account, report, destination, output).await
        }
        OwnSessionCommand::Fetch { id, http } => {
            let (order, destination) = (
                Order { access: Access::Session(id), ..Order::new(build_request(&http).await?) },
                Destination::new(http.output)?,
            );
            deliver_response(account, agent.purchase(order).await, destination, output).await
        }
        OwnSessionCommand::Status { id } => {
            output.print(&account.get_session_status(id.as_deref()).await?, |list| match &list.sessions[..] {
                [] => "No live sessions.".into(),
                sessions => format_table(
                    Some(["ID", "TIME LEFT", "CALLS", "SCOPE", "LABEL", "ENDPOINT"]),
                    sessions.iter().map(format_row),
                ),
            })
        }
        OwnSessionCommand::End { id } => {
            account.end_session(&id).await?;
            output.print(&json!({ "session_id": id, "ended": true }), |_| "Ended.".into())
        }
    }
}

fn format_row(session: &SessionStatus) -> [String; 6] {
    [
        session.session_id.clone(),
        format!("{} {} min", session.ttl_bar, session.seconds_left.div_ceil(60)),
        session.calls.to_string(),
        session.scope.to_string(),
        session.label.clone().unwrap_or_default(),
        session.endpoint.to_string(),
    ]
}

/// A seller runs this, so it needs no wallet.
pub async fn verify_token(token: &str, output: Output) -> Result<ExitCode> {
    let token = if token == "-" {
        String::from_utf8_lossy(&read_input(token, MAX_TOKEN_BYTES).await?).into()
    } else {
        token.to_owned()
    };
    match verify_session_token(&token, SystemTime::now().into()) {
        Ok(claims) => output.print(&json!({ "valid": true, "claims": claims }), |_| {
            let expiry = Timestamp::from_seconds(claims.expires_at);
            let summary = format!(
                "{} has {} ({}) until {expiry}, by transaction {}.",
                claims.wallet_address, claims.endpoint, claims.scope, claims.payment_tx_hash
            );
            format!(
                "The token is good: {}\nCheck that this transaction paid you from that address.",
                to_single_line(&summary, 1000)
            )
        }),
        Err(why) => output
            .print(&json!({ "valid": false, "message": why }), |_| format!("The token is not good: {why}."))
            .map(|_| ExitCode::FAILURE),
    }
}

//! `token`.

use std::process::ExitCode;

use anyhow::Result;
use farthing_auth::{AgentRecord, Scopes};
use farthing_core::Timestamp;
use farthing_core::limits::Limits;
use farthing_server::get_account_auth;
use farthing_wallet::Account;
use serde_json::json;

use crate::cli::TokenCommand;
use crate::output::{Output, format_table, print_diagnostic};

pub async fn run(account: &Account, command: TokenCommand, output: Output) -> Result<ExitCode> {
    match command {
        TokenCommand::Create { name, scope, caps } => {
            let scopes = scope.into_iter().flat_map(Scopes::iter).collect::<Scopes>().or_all();
            let token = get_account_auth(account).create_bearer(&name, scopes, Limits::from(caps).caps).await?;
            print_diagnostic("Keep this token now: it is not shown again. Send it as `Authorization: Bearer TOKEN`.");
            output.print(&json!({ "name": name, "scopes": scopes, "token": *token }), |_| token.to_string())
        }
        TokenCommand::List => {
            let records = get_account_auth(account).list_agent_records().await?;
            output.print(&json!({ "tokens": records }), |_| format_records(&records))
        }
        TokenCommand::Revoke { name } => {
            get_account_auth(account).revoke_agent(&name).await?;
            output.print(&json!({ "name": name, "revoked": true }), |_| format!("Revoked {name}."))
        }
    }
}

fn format_records(records: &[AgentRecord]) -> String {
    if records.is_empty() {
        return "No tokens. `farthing token create NAME` makes one.".into();
    }
    let when = |time: Option<Timestamp>| time.map_or("-".into(), |time| time.to_string());
    let row = |record: &AgentRecord| {
        let AgentRecord { name, kind, scopes, last_used_at, revoked_at, .. } = record;
        [name.clone(), kind.to_string(), scopes.to_string(), when(*last_used_at), when(*revoked_at)]
    };
    format_table(Some(["NAME", "KIND", "SCOPES", "LAST USED", "REVOKED"]), records.iter().map(row))
}

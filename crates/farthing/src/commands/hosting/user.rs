//! `user`.

use std::process::ExitCode;

use anyhow::Result;
use farthing_auth::login::LINK_LIFETIME;
use farthing_server::links;
use farthing_wallet::Wallet;
use serde_json::json;

use crate::cli::UserCommand;
use crate::output::{Output, print_diagnostic};

pub async fn run(wallet: &Wallet, command: UserCommand, output: Output) -> Result<ExitCode> {
    match command {
        UserCommand::Add { name } => {
            let link =
                links::create_login_link(&wallet.add_account(&name).await?, &links::get_origin(&wallet.settings))
                    .await?;
            print_diagnostic(format_args!(
                "This link signs {name} in once, within {} minutes. `farthing console --user {name}` makes another.",
                LINK_LIFETIME.as_secs() / 60
            ));
            output.print(&json!({ "name": name, "login_link": link }), |_| link.clone())
        }
        UserCommand::List => {
            let names: Vec<String> = wallet.list_accounts().await?.iter().map(|account| account.name.clone()).collect();
            output.print(&json!({ "users": names }), |_| names.join("\n"))
        }
    }
}

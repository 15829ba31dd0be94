//! `mcp`.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use farthing_server::Services;
use farthing_server::app::serve_stdio;
use farthing_wallet::{Account, LOCAL_AGENT};

use super::context::with_account;
use crate::cli::{Options, SandboxFlag};
use crate::output::print_diagnostic;

/// Serves the real wallet or a sandbox wallet.
pub async fn run(options: &Options, serving: &SandboxFlag) -> Result<ExitCode> {
    match serving {
        #[cfg(feature = "sandbox")]
        SandboxFlag { sandbox: true } => {
            let sandbox_home = super::sandbox_home::SandboxHome::start().await?;
            print_diagnostic(format_args!("Sandbox: {}", sandbox_home.open_faucet().await?));
            let settings = sandbox_home.load_settings(super::context::build_sources(options)?)?;
            super::context::with_wallet(settings, async |wallet| {
                serve(&sandbox_home.create_owner(wallet).await?, Some(sandbox_home.build_instructions())).await
            })
            .await
        }
        _ => with_account(options, async |account| serve(account, None).await).await,
    }
}

async fn serve(account: &Account, extra_instructions: Option<String>) -> Result<ExitCode> {
    if std::io::stdin().is_terminal() {
        print_diagnostic(
            "farthing is waiting for an MCP host on standard input. Add this command to your host, or press Ctrl-C.",
        );
    }
    let services = Services::new(&account.wallet);
    services.start_background_tasks();
    serve_stdio(&services, account.agent(LOCAL_AGENT), extra_instructions).await?;
    Ok(ExitCode::SUCCESS)
}

//! `console`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use farthing_auth::login::LINK_LIFETIME;
use farthing_server::{Services, app, links};
use farthing_wallet::{Account, Home};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::output::{self, Output, print_diagnostic};

const REDIRECT_FILE: &str = "sign-in.html";

pub async fn run(account: &Account, output: Output) -> Result<ExitCode> {
    let wallet = &account.wallet;
    if output.json {
        output::print_json(
            &json!({ "login_link": links::create_login_link(account, &links::get_origin(&wallet.settings)).await? }),
        )?;
        return Ok(ExitCode::SUCCESS);
    }

    let services = Services::new(wallet);
    let console = app::create_lazy_console(&services);
    let link = links::create_login_link(account, &console.start().await?).await?;
    print_diagnostic(format_args!(
        "This link signs you in. It works once, within {} minutes.",
        LINK_LIFETIME.as_secs() / 60
    ));
    output::print_line(&link)?;
    match open_in_browser(&wallet.settings.home, &link) {
        Ok(()) => print_diagnostic("If your browser does not show the console, open the link yourself."),
        Err(error) => print_diagnostic(format_args!("No browser could be started ({error}). Open the link yourself.")),
    }
    if console.is_served_here() {
        print_diagnostic("Serving the console. Press Ctrl-C to stop.");
        services.start_background_tasks();
        std::future::pending::<()>().await;
    }
    Ok(ExitCode::SUCCESS)
}

/// Passes `link` through a file with mode 0600, since other users can read a process's arguments.
fn open_in_browser(home: &Home, link: &str) -> io::Result<()> {
    let path = std::path::absolute(home.file(REDIRECT_FILE))?;
    let mut file = NamedTempFile::new_in(home.get_directory())?;
    file.write_all(links::render_redirect_page(link).as_bytes())?;
    file.persist(&path)?;
    open::that_detached(path)
}

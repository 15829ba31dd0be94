//! `serve`.

use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use farthing_server::app::{self, ServerOptions};
use farthing_server::{Services, links, urls};
use farthing_wallet::{OWNER_ACCOUNT, Settings, Wallet};
use tokio::net::{TcpListener, lookup_host};

use crate::cli::{Options, Serve};
use crate::commands::context::build_sources;
use crate::commands::signals::wait_for_termination;
use crate::output::Output;

pub async fn run(flags: Serve, options: &Options, output: Output) -> Result<ExitCode> {
    #[cfg(feature = "sandbox")]
    if flags.serving.sandbox {
        let sandbox_home = crate::commands::sandbox_home::SandboxHome::start().await?;
        let prepare = async |wallet: &Wallet| prepare_sandbox(&sandbox_home, wallet, output).await.map(Some);
        return run_server(&flags, sandbox_home.load_settings(build_sources(options)?)?, prepare).await;
    }
    run_server(&flags, Settings::load(build_sources(options)?)?, async |wallet| {
        wallet.account(OWNER_ACCOUNT).await?;
        wallet.account(&options.user).await?;
        let url = urls::build_mcp_url(&links::get_origin(&wallet.settings));
        output.write(&serde_json::json!({ "mcp_url": url }), |_| format!("Serving MCP at {url}"))?;
        Ok(None)
    })
    .await
}

/// `prepare` runs once the wallet is open, and gives what to add to the MCP instructions.
async fn run_server(
    flags: &Serve,
    mut settings: Settings,
    prepare: impl AsyncFnOnce(&Wallet) -> Result<Option<String>>,
) -> Result<ExitCode> {
    let address = lookup_host(&flags.listen).await.ok().and_then(|mut found| found.next());
    let address = address.context("--listen: expected an address and a port, such as 127.0.0.1:4020")?;
    check_exposure(address, settings.public_url.as_ref().map(|url| url.scheme()))?;
    let listener = bind_listener(address).await?;
    let metrics_listener = match flags.metrics_listen {
        Some(address) => Some(bind_listener(address).await?),
        None => None,
    };
    let (address, is_local) = (listener.local_addr()?, settings.public_url.is_none());
    if is_local {
        settings.public_url = Some(format!("http://{address}").parse()?);
    }

    let wallet = Wallet::open(settings).await?;
    let serve = async {
        let Serve { agent_rate, agent_calls, refresh_grace, .. } = *flags;
        let extra_instructions = prepare(&wallet).await?;
        let server_options = ServerOptions {
            listener,
            metrics_listener,
            is_local,
            agent_rate,
            agent_calls,
            refresh_grace,
            extra_instructions,
        };
        let services = Services::new(&wallet);
        services.start_background_tasks();
        tracing::info!(%address, origin = links::get_origin(&wallet.settings), "listening");
        let shutdown = async {
            if let Err(error) = wait_for_termination().await {
                tracing::error!("signals cannot be received: {error}");
            }
        };
        app::serve(services, server_options, shutdown).await?;
        Ok(ExitCode::SUCCESS)
    };
    let result = serve.await;
    wallet.close().await;
    result
}

/// Tokens and cookies must not cross a network in the clear.
fn check_exposure(address: SocketAddr, public_scheme: Option<&str>) -> Result<()> {
    ensure!(
        address.ip().is_loopback() || public_scheme == Some("https"),
        "to listen on {address}, beyond loopback, set FARTHING_PUBLIC_URL to the https:// address of a proxy in front"
    );
    Ok(())
}

async fn bind_listener(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}; choose another address"))
}

/// Prints all that a person needs to try the sandbox, and returns what an agent needs.
#[cfg(feature = "sandbox")]
async fn prepare_sandbox(
    sandbox_home: &crate::commands::sandbox_home::SandboxHome,
    wallet: &Wallet,
    output: Output,
) -> Result<String> {
    use farthing_auth::{OwnCaps, Scopes};

    let (owner, origin) = (sandbox_home.create_owner(wallet).await?, links::get_origin(&wallet.settings));
    crate::output::print_diagnostic(format_args!("Sandbox: {}", sandbox_home.open_faucet().await?));
    let token =
        farthing_server::get_account_auth(&owner).create_bearer("sandbox", Scopes::ALL, OwnCaps::default()).await?;
    let (url, link, sellers) =
        (urls::build_mcp_url(&origin), links::create_login_link(&owner, &origin).await?, sandbox_home.sandbox.url("/"));
    let details = serde_json::json!({ "mcp_url": url, "token": *token, "login_link": link, "sellers": sellers });
    output.write(&details, |_| format!("MCP      {url}\nBearer   {}\nConsole  {link}\nSellers  {sellers}", *token))?;
    Ok(sandbox_home.build_instructions())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_may_go_without_https() {
        let allows = |address: &str, scheme| check_exposure(address.parse().unwrap(), scheme).is_ok();
        assert!(allows("127.0.0.1:1", None) && allows("[::1]:1", Some("http")) && allows("0.0.0.0:1", Some("https")));
        assert!(!allows("0.0.0.0:1", None) && !allows("[::]:1", None) && !allows("192.0.2.1:1", Some("http")));
    }
}

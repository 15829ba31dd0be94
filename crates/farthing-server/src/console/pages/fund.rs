//! How to put money into the wallet, and watching it arrive.

use axum::extract::Query;
use base64::prelude::{BASE64_STANDARD, Engine};
use farthing_core::{Network, Usdc};
use maud::{Html, html};
use qrcode::QrCode;
use qrcode::render::svg;
use serde::Deserialize;

use crate::console::error::{ConsoleError, Result};
use crate::console::format::{self, format_dollars};
use crate::console::layout::{Page, Section, render_deferred_placeholder};
use crate::console::owner::Owner;
use crate::console::widgets::{Severity, render_amount, render_banner, render_card, render_literal};

const FAUCET: &str = "https://faucet.circle.com";

#[derive(Deserialize)]
pub struct FundQuery {
    network: Option<String>,
    /// The balance when the owner began to watch.
    watch: Option<String>,
    /// Proves that this console read `watch`, so that a link cannot announce an arrival.
    #[serde(default)]
    tag: String,
}

pub async fn show_funding(owner: Owner, Query(query): Query<FundQuery>) -> Result<Page> {
    let enabled: Vec<&Network> = owner.account.wallet.settings.networks.iter().map(|(network, _)| *network).collect();
    let is_selected = |network: &&Network| query.network.as_ref().is_none_or(|name| name == network.name);
    let network = enabled.iter().copied().find(is_selected).ok_or_else(ConsoleError::not_found)?;
    let content = html! {
        p.lead { "Agents pay in USDC, a digital dollar: 1 USDC is worth $1. It moves on several networks, each with a balance of its own." }
        nav.tabs aria-label="Network" {
            @for other in &enabled {
                a href=(owner.link_to(&build_path(other))) aria-current=[(*other == network).then_some("page")] { (format::format_network(other)) }
            }
        }
        div.columns {
            (render_instructions(network, owner.account.get_address(network.family())))
            section.card { h2 { "Balance on " (network.title) } (render_deferred_placeholder()) }
        }
    };
    let page = Page::new(&owner, Section::Fund, "Add money", content);

    let account = owner.account.clone();
    let read_balance = async move {
        account.get_network_statuses().await.into_iter().find(|status| status.network == network.id)?.usdc
    };
    let watch = query.watch.filter(|amount| owner.login.verify_tag(&["watch", network.name, amount], &query.tag));
    let Some(before) = watch.and_then(|text| text.parse::<Usdc>().ok()) else {
        return Ok(page.with_deferred_part(async move { render_balance(&owner, network, read_balance.await, None) }));
    };
    let now = read_balance.await;
    Ok(page
        .with_auto_refresh(now <= Some(before))
        .with_deferred_part(async move { render_balance(&owner, network, now, Some(before)) }))
}

pub fn build_path(network: &Network) -> String {
    format!("/fund?network={network}")
}

fn render_instructions(network: &Network, address: &str) -> Html {
    let content = html! {
        div.deposit {
            ol.instructions {
                @if network.testnet {
                    li { "Open " a href=(FAUCET) target="_blank" rel="noreferrer" { "Circle’s faucet" } ", which gives out free test money. It has no value." }
                } @else {
                    li { "Buy USDC at an exchange such as Coinbase or Kraken, and choose Send or Withdraw. A wallet app can scan the code instead." }
                }
                li { "Choose " strong { "USDC" } " and the network " strong { (network.title) } "." }
                li { "Send it to your wallet’s address:" span.address { (render_literal(address)) } }
            }
            (render_qr_code(&build_payment_uri(network, address)))
        }
        @if network.testnet {
            (render_banner(Severity::Info, "Test money buys only from sellers on test networks."))
        } @else {
            (render_banner(Severity::Warning, html! { "Send only USDC, and only on " (network.title) ". Anything else may be lost. Start with a small amount." }))
        }
        details {
            summary { "Check that you have the right token" }
            p.muted { "USDC on " (network.title) " is the token " code { (network.usdc) } ". Never send money to that address." }
        }
    };
    render_card(&format!("Send USDC on {}", network.title), content)
}

fn render_balance(owner: &Owner, network: &Network, now: Option<Usdc>, watched_from: Option<Usdc>) -> Html {
    html! {
        @match now {
            Some(now) => p.headline { (render_amount(now, network)) },
            None => p.muted { (network.title) " cannot be reached just now. Money that you send still arrives." },
        }
        @match (watched_from, now) {
            (Some(before), Some(now)) if now > before => {
                (render_banner(Severity::Success, format!("{} has arrived.", format_dollars(now.saturating_sub(before)))))
                a.button.primary href=(owner.link_to("/setup")) { "Continue" }
            }
            (Some(_), _) => {
                (render_banner(Severity::Info, "Watching for your money. It usually takes a minute or two."))
                a href=(owner.link_to(&build_path(network))) { "Stop watching" }
            }
            (None, Some(now)) => {
                @let tag = owner.login.compute_tag(&["watch", network.name, &now.to_string()]);
                a.button.primary href={ (owner.link_to(&build_path(network))) "&watch=" (now) "&tag=" (tag) } { "I have sent it" }
            }
            (None, None) => a.button href=(owner.link_to(&build_path(network))) { "Try again" },
        }
    }
}

/// EIP-681 or Solana Pay, which tell a wallet app the token as well as the address.
fn build_payment_uri(network: &Network, address: &str) -> String {
    match network.evm {
        Some(evm) => format!("ethereum:{}@{}/transfer?address={address}", network.usdc, evm.chain_id),
        None => format!("solana:{address}?spl-token={}", network.usdc),
    }
}

fn render_qr_code(text: &str) -> Html {
    html! {
        @if let Ok(code) = QrCode::new(text) {
            @let image = BASE64_STANDARD.encode(code.render::<svg::Color>().build());
            img.qr src={ "data:image/svg+xml;base64," (image) } alt="QR code for sending USDC to this wallet";
        }
    }
}

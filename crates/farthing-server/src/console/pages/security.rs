//! The passphrase and the recovery phrase.

use axum::response::{IntoResponse, Response};
use farthing_auth::login::PASSPHRASE_CHARS;
use farthing_core::outcome::Rejection;
use maud::html;
use serde::Deserialize;

use crate::console::error::{ConsoleError, Result};
use crate::console::layout::{Page, Section};
use crate::console::notice::Notice;
use crate::console::owner::{Owner, VerifiedForm};
use crate::console::widgets::{Severity, render_badge, render_banner, render_card, render_form_error};

pub async fn show_security(owner: Owner) -> Result<Page> {
    owner.require_recent_login()?;
    render_page(&owner, None).await
}

async fn render_page(owner: &Owner, form_error: Option<&str>) -> Result<Page> {
    let safeguards = owner.session.account.get_security_status().await?;
    let recovery = html! {
        p { @if safeguards.is_backed_up { (render_badge(Severity::Success, "Backed up")) } @else { (render_badge(Severity::Warning, "Not backed up")) } }
        p.muted { "These words are the only way to get your money back if this computer is lost. Nobody can reset them for you." }
        a.button href=(owner.link_to("/security/phrase")) { "Show recovery phrase" }
    };
    let min_length = PASSPHRASE_CHARS.start();
    let passphrase = html! {
        p { @if safeguards.has_passphrase { (render_badge(Severity::Success, "Set")) } @else { (render_badge(Severity::Neutral, "Not set")) } }
        p.muted { "Signs you in without a terminal. Choose " (min_length) " characters or more, and never tell an agent." }
        (render_form_error(form_error))
        (owner.render_form("/security", html! {
            input hidden autocomplete="username" value=(owner.account.name);
            @for (name, label) in [("passphrase", "New passphrase"), ("repeated", "Type it again")] {
                label.field { (label) input type="password" name=(name) autocomplete="new-password" minlength=(min_length) required; }
            }
            button.primary { "Save passphrase" }
        }))
    };
    let content =
        html! { div.narrow { (render_card("Recovery phrase", recovery)) (render_card("Passphrase", passphrase)) } };
    Ok(Page::new(owner, Section::Security, "Security", content))
}

#[derive(Deserialize)]
pub struct NewPassphrase {
    passphrase: String,
    repeated: String,
}

pub async fn set_passphrase(VerifiedForm(owner, form): VerifiedForm<NewPassphrase>) -> Result<Response> {
    owner.require_recent_login()?;
    let form_error = if form.passphrase == form.repeated {
        match owner.session.set_passphrase(form.passphrase.into()).await {
            Ok(()) => return Ok(Notice::PassphraseSet.show_on(&owner.login, "/security")),
            Err(error) => Rejection::from(error).message,
        }
    } else {
        "The two passphrases differ. Type them again.".into()
    };
    Ok(render_page(&owner, Some(&form_error)).await?.with_validation_error().into_response())
}

pub async fn show_phrase(owner: Owner) -> Result<Page> {
    owner.require_recent_login()?;
    let words = owner.account.list_phrases().await?.first().ok_or_else(ConsoleError::not_found)?.reveal();
    let phrase_form = html! {
        p.muted { "They restore the wallet of the account " strong { (owner.account.name) } " in farthing, MetaMask or Phantom. Keep the paper somewhere safe." }
        ol.phrase translate="no" { @for word in words.split(' ') { li { (word) } } }
        (owner.render_form("/security/phrase", html! {
            label.check { input type="checkbox" required; "I have written down every word, in order" }
            button.primary { "Finish backup" }
        }))
    };
    let content = html! {
        div.narrow {
            (render_banner(Severity::Warning, "Anyone who has these words can take the money. Never give them to an agent or a website."))
            @if owner.account.wallet.settings.replaces_a_key_of(&owner.account.name) {
                (render_banner(Severity::Info, "AGENT_PRIVATE_KEY or SOLANA_PRIVATE_KEY is set. These words do not restore that key, so back it up too."))
            }
            (render_card("Write these words on paper", phrase_form))
        }
    };
    Ok(Page::new(&owner, Section::Security, "Recovery phrase", content))
}

pub async fn confirm_backup(VerifiedForm(owner, _): VerifiedForm) -> Result<Response> {
    owner.session.account.mark_backed_up().await?;
    Ok(Notice::BackedUp.show_on(&owner.login, "/setup"))
}

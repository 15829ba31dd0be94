//! The HTML document around every page, whether or not the owner is logged in.

use maud::{DOCTYPE, Html, html};

/// What prefix.js does on a page.
pub(crate) enum PrefixScript<'a> {
    /// Stores the prefix of the page's URL.
    Store,
    /// If a prefix is stored, sets `expired_cookie` and opens `return_path` under it.
    Redirect {
        return_path: &'a str,
        expired_cookie: &'a str,
    },
    Omit,
}

/// A page with no navigation: one card in the middle.
pub(crate) fn render_standalone(title: &str, script: PrefixScript<'_>, content: Html) -> Html {
    render_document(
        title,
        script,
        html! { main.standalone { (render_brand("/")) div.card { h1 { (title) } (content) } } },
    )
}

pub fn render_document(title: &str, prefix_script: PrefixScript<'_>, body: Html) -> Html {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · farthing" }
                @match prefix_script {
                    PrefixScript::Store => { script src="/assets/prefix.js" {} }
                    PrefixScript::Redirect { return_path, expired_cookie } => {
                        script src="/assets/prefix.js" data-return-path=(return_path) data-expired-cookie=(expired_cookie) {}
                    }
                    PrefixScript::Omit => {}
                }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/console.css";
            }
            body { (body) }
        }
    }
}

pub fn render_brand(link: &str) -> Html {
    html! { a.brand href=(link) { img src="/assets/icon.svg" alt="" width="26" height="26"; "farthing" } }
}

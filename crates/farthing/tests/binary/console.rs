//! Tests the console over HTTP, without JavaScript.

use std::collections::BTreeSet;

use farthing_sandbox::Chain;
use serde_json::{Value, json};

use crate::hosted::server::{Server, create_bearer_token};
use crate::support::{Browser, Farthing, Fixture, Page, as_str, assert_json_includes};

const PASSPHRASE: &str = "four quite unrelated words";
const RECIPIENT: &str = "0x1111111111111111111111111111111111111111";

async fn start_logged_in(farthing: &Farthing) -> (Server, Browser) {
    let server = Server::start(farthing, &[]).await;
    let mut browser = Browser::new(&server.origin);
    browser.login(farthing, "owner").await;
    (server, browser)
}

fn update_ledger(farthing: &Farthing, sql: &str) {
    let ledger = rusqlite::Connection::open(farthing.home().join("ledger.db")).unwrap();
    assert_ne!(ledger.execute(sql, []).unwrap(), 0, "{sql}");
}

fn backdate_logins(farthing: &Farthing) {
    update_ledger(farthing, "UPDATE sign_ins SET created_at = created_at - 3600000");
}

/// The `/s/…` path prefix in the links of `page`.
fn get_prefix(page: &Page) -> String {
    page.list_attributes("href").iter().find_map(|link| link.strip_suffix("/limits")).expect(&page.body).into()
}

fn get_token(page: &Page) -> String {
    let (_, rest) = page.body.split_once(r#"<code class="literal">farthing_"#).expect(&page.body);
    format!("farthing_{}", rest.split_once('<').unwrap().0)
}

/// Returns the id of a payment that is over the cap per call.
async fn request_approval(fixture: &Fixture, key: &str) -> String {
    let result = fixture.farthing.json(&["pay", &fixture.sandbox.url("/evm/report"), "--request-key", key]).await;
    assert_json_includes(&result, json!({ "outcome": "needs_approval" }));
    as_str(&result["payment_id"]).into()
}

#[tokio::test]
async fn only_cookies_under_the_prefix_authenticate_and_no_other_reveals_it() {
    let fixture = Fixture::new().await;
    let (server, mut browser) = start_logged_in(&fixture.farthing).await;
    let prefix = get_prefix(&browser.open("/limits").await);
    assert_eq!(prefix.len(), "/s/".len() + 32);
    backdate_logins(&fixture.farthing);
    browser.open(&format!("{prefix}/security")).await.assert_contains("Confirm that it is you");

    let mut other_port = browser.clone();
    other_port.cookies.retain(|_, header| !header.contains(&format!("Path={prefix}/;")));
    assert_eq!((browser.cookies.len(), other_port.cookies.len()), (3, 2));
    for header in other_port.cookies.values() {
        let value = header.split(['=', ';']).nth(1).unwrap();
        assert!(!header.contains(&prefix[3..]), "{header}");
        let cookie = format!("{}={value}", browser.cookies.keys().next().unwrap());
        assert_eq!(server.get("/limits").header("cookie", cookie).send().await.unwrap().status(), 401);
    }
    for path in ["/", "/limits", "/sign-in", "/s/guess/limits"] {
        assert_eq!(other_port.open(path).await.assert_not_contains(&prefix).status, 401, "{path}");
    }
    assert_eq!(server.get("/").send().await.unwrap().headers()["referrer-policy"], "same-origin");
}

#[tokio::test]
async fn new_login_invalidates_the_previous_one_and_unscoped_cookies_are_invalid() {
    let fixture = Fixture::new().await;
    let (_server, mut browser) = start_logged_in(&fixture.farthing).await;
    let mut previous = browser.clone();
    let previous_prefix = get_prefix(&previous.open("/limits").await);
    assert_ne!(get_prefix(&browser.login(&fixture.farthing, "owner").await), previous_prefix);
    assert_eq!(previous.open("/limits").await.status, 401);

    update_ledger(&fixture.farthing, "UPDATE sign_ins SET kind = 'browser'");
    assert_eq!(browser.open("/limits").await.status, 401);
}

#[tokio::test]
async fn every_link_form_and_redirect_of_a_signed_in_page_keeps_the_prefix() {
    let fixture = Fixture::funded().await;
    fixture.farthing.json(&["pay", &fixture.sandbox.url("/evm/weather")]).await;
    request_approval(&fixture, "waiting").await;
    create_bearer_token(&fixture.farthing, &["desk"]).await;
    let (_server, mut browser) = start_logged_in(&fixture.farthing).await;
    let prefix = get_prefix(&browser.open("/limits").await);

    let (mut queue, mut visited) = (vec![format!("{prefix}/")], BTreeSet::new());
    while let Some(link) = queue.pop() {
        if !visited.insert(link.clone()) {
            continue;
        }
        let page = browser.open(&link).await;
        assert!(page.status == 200 && page.url.path().starts_with(&prefix), "{link}: {} {}", page.status, page.url);
        for attribute in ["href", "action", "formaction"] {
            let is_page = |target: &&str| target.starts_with('/') && !target.starts_with("/assets/");
            for target in page.list_attributes(attribute).into_iter().filter(is_page) {
                assert!(target.starts_with(&prefix), "{link} has {attribute}={target}");
                queue.extend((attribute == "href").then(|| target.replace("&amp;", "&")));
            }
        }
    }
    assert!(visited.len() > 15, "{visited:?}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_browser_is_given_a_private_file_instead_of_the_link() {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    let fixture = Fixture::new().await;
    let server = Server::start(&fixture.farthing, &[]).await;
    let directory = tempfile::tempdir().unwrap();
    let (opener, arguments) = (directory.path().join("xdg-open"), directory.path().join("xdg-open.arguments"));
    fs::write(&opener, "#!/bin/sh\necho \"$@\" > \"$0.arguments\"\n").unwrap();
    fs::set_permissions(&opener, fs::Permissions::from_mode(0o755)).unwrap();
    let farthing = fixture.farthing.with("FARTHING_PUBLIC_URL", &server.origin);
    let link = farthing.with("PATH", directory.path().to_str().unwrap()).run(&["console"]).await.stdout;
    let read_arguments = || fs::read_to_string(&arguments).unwrap_or_default();
    crate::support::wait_until("the opener", async || read_arguments().ends_with('\n')).await;

    let file = farthing.home().join("sign-in.html");
    assert_eq!(read_arguments().trim(), file.to_str().unwrap());
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(fs::read_to_string(file).unwrap().contains(&format!(r#"content="0; url={}""#, link.trim())));
}

#[tokio::test]
async fn a_banner_is_shown_once_and_no_url_produces_one() {
    let fixture = Fixture::funded().await;
    let (_server, mut browser) = start_logged_in(&fixture.farthing).await;
    let limits = browser.open("/limits?done=limits-saved").await;
    limits.assert_not_contains("Limits saved");
    browser.open("/fund?watch=0").await.assert_not_contains("has arrived").assert_contains("I have sent it");

    let stopped = browser.submit(&limits, "Stop all spending", &[("spend", "off")]).await;
    stopped.assert_contains("Spending is off");
    browser.open(stopped.url.as_str()).await.assert_not_contains("Spending is off");

    let name = format!("farthing-{}-notice", stopped.url.port().unwrap());
    browser.cookies.insert(name.clone(), format!("{name}=spending-on.00"));
    browser.open("/").await.assert_not_contains("Spending is on");
}

#[tokio::test]
async fn form_that_required_a_login_is_reported_as_not_saved() {
    let fixture = Fixture::new().await;
    let (_server, mut browser) = start_logged_in(&fixture.farthing).await;
    let (security, fields) = (browser.open("/security").await, [("passphrase", PASSPHRASE), ("repeated", PASSPHRASE)]);
    backdate_logins(&fixture.farthing);
    browser.submit(&security, "Save passphrase", &fields).await.assert_contains("Nothing was changed");
    let security = browser.login(&fixture.farthing, "owner").await;
    security.assert_contains("Nothing was changed").assert_contains("Not set").assert_not_contains("Passphrase saved");
    browser.submit(&security, "Save passphrase", &fields).await.assert_contains("Passphrase saved");

    let caps = |per_call| [("per-call", per_call), ("per-hour", "1"), ("per-day", "10")];
    let limits = browser.open("/limits").await;
    let saved = browser.submit(&limits, "Save limits", &caps("0.07")).await;
    update_ledger(&fixture.farthing, "UPDATE sign_ins SET expires_at = 0");
    let prompt = browser.submit(&saved, "Save limits", &caps("0.01")).await;
    let limits = browser.submit(&prompt, "Sign in", &[("account", "owner"), ("passphrase", PASSPHRASE)]).await;
    limits
        .assert_contains("Nothing was changed")
        .assert_contains(r#"value="0.07""#)
        .assert_not_contains("Limits saved");
}

#[tokio::test]
async fn a_stale_form_does_not_undo_a_lowered_cap_and_a_repeated_one_succeeds() {
    let fixture = Fixture::new().await;
    let (_server, mut browser) = start_logged_in(&fixture.farthing).await;
    let caps = |per_call| [("per-call", per_call), ("per-hour", "0.50"), ("per-day", "5")];
    for (path, flags, lowered) in [("/limits", &[][..], "0.05"), ("/agents", &["--agent", "local"][..], "0.02")] {
        let get_limits = async || fixture.farthing.json(&[&["limits"], flags].concat()).await;
        let stale = browser.open(path).await;
        fixture.farthing.json(&[&["limits", "--per-call", lowered], flags].concat()).await;
        let before = get_limits().await;
        let current = browser.submit(&stale, "Save limits", &caps("0.10")).await;
        current.assert_contains("Nothing was saved").assert_contains(&format!(r#"value="{lowered}""#));
        assert_eq!(get_limits().await, before);

        for _ in 0..2 {
            browser.submit(&current, "Save limits", &caps(lowered)).await.assert_contains("Limits saved");
        }
        assert_json_includes(
            &get_limits().await,
            json!({ "caps": { "per_call_usd": lowered, "per_hour_usd": "0.50" } }),
        );
    }
}

#[tokio::test]
async fn a_stale_consent_form_does_not_undo_a_lowered_cap() {
    let fixture = Fixture::new().await;
    let (server, mut browser) = start_logged_in(&fixture.farthing).await;
    let metadata = json!({ "client_name": "Tests", "redirect_uris": ["http://127.0.0.1:1/callback"] });
    let client: Value = server.post("/oauth/register").json(&metadata).send().await.unwrap().json().await.unwrap();
    let (client_id, challenge) = (as_str(&client["client_id"]), "A".repeat(43));
    let query =
        format!("client_id={client_id}&response_type=code&code_challenge={challenge}&code_challenge_method=S256");
    let (link, fields) = (format!("/oauth/authorize?{query}"), [("decision", "approve"), ("per-call", "0.09")]);
    let mut form = browser.open(&link).await;
    form.body = form.body.replace("&amp;", "&");
    assert!(browser.submit(&form, "Allow", &fields).await.url.as_str().contains("/callback?code="));

    let agents = browser.open("/agents").await;
    let agent = agents.list_attributes("value").into_iter().find(|value| value.starts_with("oauth:")).unwrap();
    fixture.farthing.json(&["limits", "--agent", agent, "--per-call", "0.01"]).await;
    browser.submit(&form, "Allow", &fields).await.assert_contains("limits changed").assert_contains(r#"value="0.01""#);
    let limits = fixture.farthing.json(&["limits", "--agent", agent]).await;
    assert_json_includes(&limits, json!({ "caps": { "per_call_usd": "0.01" } }));
}

#[tokio::test]
async fn a_token_form_submitted_twice_shows_one_working_token() {
    let fixture = Fixture::new().await;
    let (server, mut browser) = start_logged_in(&fixture.farthing).await;
    let (form, fields) = (browser.open("/profile").await, [("name", "laptop")]);
    let mut copy = browser.clone();
    let (first, second) =
        tokio::join!(browser.submit(&form, "Create token", &fields), copy.submit(&form, "Create token", &fields));
    assert_eq!(get_token(&first), get_token(&second));
    assert_eq!(server.get_mcp_status(&get_token(&second)).await, 200);

    let other_form = browser.open("/profile").await;
    browser.submit(&other_form, "Create token", &fields).await.assert_contains("laptop is taken");
    browser.submit(&form, "Create token", &[("name", "Local")]).await.assert_contains("is reserved");
    update_ledger(&fixture.farthing, "UPDATE agents SET created_at = created_at - 61000");
    browser.submit(&form, "Create token", &fields).await.assert_contains("laptop is taken");
}

#[tokio::test]
async fn each_host_configuration_has_the_keys_of_its_file() {
    let fixture = Fixture::new().await;
    let (server, mut browser) = start_logged_in(&fixture.farthing).await;
    let form = browser.open("/profile").await;
    let page = browser.submit(&form, "Create token", &[("name", "laptop")]).await;
    for (file, top_key, url_key) in [
        ("~/.copilot/mcp-config.json", "mcpServers", "url"),
        ("its older mcp.json", "servers", "url"),
        ("~/.cursor/mcp.json", "mcpServers", "url"),
        ("~/.gemini/settings.json", "mcpServers", "httpUrl"),
    ] {
        let (_, rest) = page.body.split_once(file).expect(file);
        let escaped = &rest[rest.find('{').unwrap()..rest.find("</pre>").unwrap()];
        let configuration: Value = serde_json::from_str(&escaped.replace("&quot;", "\"")).unwrap();
        let headers = json!({ "Authorization": format!("Bearer {}", get_token(&page)) });
        let entry = json!({ url_key: format!("{}/mcp", server.origin), "headers": headers });
        assert_json_includes(&configuration, json!({ top_key: { "farthing": entry } }));
    }
}

#[tokio::test]
async fn agents_counts_approved_payments_and_a_transfer_is_not_a_seller() {
    let fixture = Fixture::funded().await;
    let farthing = &fixture.farthing;
    fixture.sandbox.fund_gas(Chain::Evm, fixture.address(Chain::Evm)).unwrap();
    farthing.json(&["pay", &fixture.sandbox.url("/evm/weather")]).await;
    let transfer =
        farthing.json(&["send", RECIPIENT, "2.5", "--network", "base-sepolia", "--request-key", "out"]).await;
    for id in [as_str(&transfer["payment_id"]), &request_approval(&fixture, "approved").await] {
        assert_json_includes(&farthing.json(&["approve", id, "--yes"]).await, json!({ "paid": true }));
    }
    request_approval(&fixture, "waiting").await;
    let (_server, mut browser) = start_logged_in(farthing).await;

    browser.open("/agents").await.assert_contains("$2.751 in the last hour, $2.751 in 24 hours");
    update_ledger(farthing, "UPDATE payments SET signed_at = signed_at - 7200000 WHERE scheme = 'transfer'");
    browser.open("/agents").await.assert_contains("$0.251 in the last hour, $2.751 in 24 hours");
    let overview = browser.open("/").await.body;
    let sellers = overview.split_once("Top sellers").unwrap().1.split_once("</ul>").unwrap().0;
    assert!(sellers.contains("$0.251") && !sellers.contains(RECIPIENT), "{sellers}");
}

#[tokio::test]
async fn second_account_is_never_redirected_to_the_owners_recovery_phrase() {
    let fixture = Fixture::new().await;
    let (server, mut browser) = start_logged_in(&fixture.farthing).await;
    fixture.farthing.json(&["user", "add", "bea"]).await;
    browser.login(&fixture.farthing, "bea").await;
    backdate_logins(&fixture.farthing);
    browser.open("/security/phrase").await.assert_contains("<code>farthing console --user bea</code>");

    browser.clone().login(&fixture.farthing, "owner").await.assert_not_contains("Write these words");
    browser.login(&fixture.farthing, "bea").await.assert_contains("the wallet of the account <strong>bea</strong>");

    let mut signed_out = Browser::new(&server.origin);
    signed_out.open("/security/phrase").await.assert_contains("--user");
    signed_out.login(&fixture.farthing, "owner").await.assert_not_contains("Write these words");
}

#[tokio::test]
async fn denying_a_request_that_a_retry_has_paid_reports_it_as_paid() {
    let fixture = Fixture::funded().await;
    let id = request_approval(&fixture, "late").await;
    let (_server, mut browser) = start_logged_in(&fixture.farthing).await;
    browser.open("/pay").await.assert_contains("or if its agent asks again when your limits allow it");
    let form = browser.open(&format!("/pay/{id}")).await;
    fixture.farthing.json(&["limits", "--per-call", "1"]).await;
    let repeat = fixture.farthing.json(&["pay", &fixture.sandbox.url("/evm/report"), "--request-key", "late"]).await;
    assert_json_includes(&repeat, json!({ "paid": true, "payment_id": id }));

    let page = browser.submit(&form, "Deny", &[("decision", "deny")]).await;
    page.assert_contains("too late to deny").assert_contains("Already paid");
    assert!(!page.list_attributes("class").iter().any(|class| class.contains("good")), "{}", page.body);
}

//! A stored home reports what the released binary reported, and its credentials still work.

use std::time::Duration;

use farthing_auth::login::LoginResult;
use farthing_auth::{Proof, TokenRequest};
use farthing_core::{Family, Timestamp};
use farthing_discovery::Search;
use farthing_server::{Services, get_account_auth};
use farthing_wallet::{Access, HistoryQuery, IntentReport, LOCAL_AGENT, Order, Request, verify_session_token};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::fixture::{Fixture, assert_contains, get_text, to_json};

test_each_format!(
    accounts_are_unchanged,
    payments_and_responses_are_unchanged,
    intents_and_catalogue_are_unchanged,
    credentials_still_work,
    a_session_sends_its_stored_token,
    finished_purchases_replay_without_paying,
);

async fn accounts_are_unchanged(format: u32) {
    let fixture = Fixture::open(format).await;
    let accounts = fixture.wallet.list_accounts().await.unwrap();
    assert_eq!(Vec::from_iter(accounts.iter().map(|account| account.name.as_str())), ["owner", "second"]);
    for account in &accounts {
        let expected = &fixture.expected["accounts"][&account.name];
        let phrases = account.list_phrases().await.unwrap();
        let mut status = to_json(account.agent(LOCAL_AGENT).get_budget().await.unwrap());
        // Balances are the chain's, not the home's.
        status["networks"] = expected["status"]["networks"].clone();
        let actual = json!({
            "addresses": {
                "base-sepolia": account.get_address(Family::Evm),
                "solana-devnet": account.get_address(Family::Solana),
            },
            "phrases": Vec::from_iter(phrases.iter().map(|phrase| phrase.reveal().to_string())),
            "status": status,
            "history": account.list_payments(HistoryQuery { limit: 1000, ..HistoryQuery::default() }).await.unwrap(),
            "sessions": account.get_session_status(None).await.unwrap(),
            "agents": { "tokens": get_account_auth(account).list_agent_records().await.unwrap() },
        });
        assert_contains(&actual, expected, &account.name);

        let payments = expected["history"]["payments"].as_array().unwrap().iter();
        let settled_amounts: Vec<u64> = payments
            .filter(|payment| payment["state"] == "settled")
            .map(|payment| get_text(&payment["amount_atomic"]).parse().unwrap())
            .collect();
        let days = account.get_summary(true, Timestamp::default()).await.unwrap().days;
        let totals = Vec::from_iter(days.iter().map(|(_, total)| (total.paid, total.spent_usd.atomic())));
        assert_eq!(totals, [(settled_amounts.len() as u64, settled_amounts.iter().sum())], "{}", account.name);
    }
    let budget = fixture.owner.agent("buyer").get_budget().await.unwrap();
    assert_contains(&to_json(budget), &fixture.expected["buyer_limits"], "buyer");
}

async fn payments_and_responses_are_unchanged(format: u32) {
    let fixture = Fixture::open(format).await;
    for (name, purchase) in &fixture.purchases {
        assert_contains(&fixture.get_report(name).await, &purchase.report, name);
    }
    for name in ["final-multi-part", "free"] {
        let purchase = &fixture.purchases[name];
        let answer = fixture.owner.get_payment(&purchase.id, 0).await.response.unwrap();
        let bytes = fixture.owner.read_response(&answer, 0, usize::MAX).await.unwrap();
        assert_eq!(Some(hex::encode(Sha256::digest(bytes))), purchase.sha256, "{name}");
    }
}

async fn intents_and_catalogue_are_unchanged(format: u32) {
    let fixture = Fixture::open(format).await;
    for key in ["ready", "unknown", "committed"] {
        let expected = &fixture.expected["intents"][key];
        let intent = fixture.owner.get_intent(get_text(&expected["business_intent_id"])).await.unwrap();
        assert_contains(&to_json(IntentReport::new(&intent, true)), expected, key);
        assert_eq!(intent.purpose, format!("Purpose of {key}"));
    }
    let found = Services::new(&fixture.wallet)
        .discovery
        .find_services(fixture.owner.id, Search::new("umbrella"))
        .await
        .unwrap();
    assert_contains(&to_json(found), &fixture.expected["search"], "search");
}

async fn credentials_still_work(format: u32) {
    let Fixture { wallet, owner, expected, .. } = &Fixture::open(format).await;
    let auth = Services::new(wallet).auth;
    let get_secret = |name: &str| get_text(&expected["secrets"][name]);
    let resource = get_secret("resource");
    let authenticate_token = async |token: &str| {
        let principal = auth.authenticate(token, resource).await.unwrap();
        principal.map(|principal| json!({ "name": principal.agent, "scopes": principal.scopes }))
    };
    let find_agent = |prefix: &str| {
        let mut agents = expected["accounts"]["owner"]["agents"]["tokens"].as_array().unwrap().iter();
        let agent = agents.find(|agent| get_text(&agent["name"]).starts_with(prefix)).unwrap();
        Some(json!({ "name": agent["name"], "scopes": agent["scopes"] }))
    };
    assert_eq!(authenticate_token(get_secret("bearer")).await, find_agent("buyer"));
    assert_eq!(authenticate_token(get_secret("read_bearer")).await, find_agent("reader"));
    assert_eq!(authenticate_token(get_secret("revoked_bearer")).await, None);
    assert_eq!(authenticate_token(get_secret("access_token")).await, find_agent("oauth:"));

    let client_id = get_secret("client_id");
    assert_eq!(get_account_auth(owner).resolve_client(client_id).await.unwrap().name(), "Fixture client");
    let proof = Proof::Refresh { grace: Duration::ZERO };
    let tokens = auth
        .exchange_token(TokenRequest { client_id, resource, token: get_secret("refresh_token"), proof })
        .await
        .unwrap();
    assert_eq!(authenticate_token(&tokens.unwrap().access).await, find_agent("oauth:"));

    // Its cookie had `Path=/`, so other local ports may have received it.
    assert!(auth.find_login(get_secret("cookie")).await.unwrap().is_none());
    assert!(auth.login_with_link(get_secret("sign_in_link")).await.unwrap().is_some());
    let try_passphrase =
        async |passphrase: &str| auth.login_with_passphrase("owner", passphrase.to_owned().into()).await.unwrap();
    assert!(try_passphrase("not the passphrase").await == LoginResult::Wrong);
    assert!(matches!(try_passphrase(get_secret("passphrase")).await, LoginResult::Admitted(_)));
    assert!(get_account_auth(owner).get_security_status().await.unwrap().is_backed_up);
}

async fn a_session_sends_its_stored_token(format: u32) {
    let fixture = Fixture::open(format).await;
    let expected = &fixture.expected["session"];
    let id = get_text(&expected["sessions"][0]["session_id"]);
    assert_contains(&to_json(fixture.owner.get_session_status(Some(id)).await.unwrap()), expected, "session");

    let request = Request::get(&fixture.build_url("/session/data/2")).unwrap();
    let order = Order { access: Access::Session(id.into()), ..Order::new(request) };
    fixture.owner.agent(LOCAL_AGENT).purchase(order).await;
    let requests = fixture.transport.take_requests();
    let claims = verify_session_token(&requests[0].headers["x-session-token"], fixture.wallet.now()).unwrap();
    assert_eq!((&*claims.session_id, &*claims.wallet_address), (id, fixture.owner.get_address(Family::Evm)));
}

async fn finished_purchases_replay_without_paying(format: u32) {
    let fixture = Fixture::open(format).await;
    let final_names = fixture.purchases.keys().map(String::as_str).filter(|name| name.starts_with("final-"));
    let other_names = ["unverified", "uncollected", "undelivered", "included", "denied"];
    for name in final_names.filter(|name| *name != "final-collected").chain(other_names) {
        assert_contains(&fixture.repeat_purchase(name).await, &fixture.purchases[name].report, name);
    }
    let other_request = Order { request_key: Some("final-post".into()), ..fixture.build_order("final-tool") };
    assert_eq!(fixture.submit_order("final-post", other_request).await["reason"], "request_key_conflict");
    assert_eq!(fixture.transport.take_requests(), []);
    assert_eq!(fixture.get_spent("final-post"), 0);

    // Without a request key, the repeat of a collected purchase is a new one.
    let report = fixture.repeat_purchase("final-collected").await;
    assert_contains(&report, &json!({ "outcome": "ok", "replayed": false }), "final-collected");
    assert_ne!(report["payment_id"], fixture.purchases["final-collected"].id);
}

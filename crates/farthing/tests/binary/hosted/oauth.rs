//! OAuth, from registration to revocation.

use std::collections::HashMap;

use axum::Json;
use axum::extract::Request;
use axum::response::{IntoResponse, Redirect};
use reqwest::{RequestBuilder, Response, Url};
use serde_json::{Value, json};

use super::server::Server;
use crate::support::{Farthing, Fixture, MockSeller, PRICE, as_str, assert_json_includes};

/// The example in RFC 7636.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";
const CALLBACK: &str = "http://127.0.0.1:1/callback";

type Fields<'a> = &'a [(&'a str, &'a str)];

/// A client, and the owner's signed-in browser.
struct OAuthFlow {
    server: Server,
    cookie: String,
    client_id: String,
}

impl OAuthFlow {
    async fn start(farthing: &Farthing, flags: &[&str]) -> Self {
        let server = Server::start(farthing, flags).await;
        // The command is not given the server's address, but its link still redirects there.
        let link = farthing.json(&["console"]).await;
        let redirect = server.http.get(as_str(&link["login_link"])).send().await.unwrap();
        let signed_in = server.http.get(get_header(&redirect, "location")).send().await.unwrap();
        let cookie = get_header(&signed_in, "set-cookie").split(';').next().unwrap().into();
        let metadata = json!({ "client_name": "<b>Tests</b>", "redirect_uris": [CALLBACK] });
        let client: Value = server.post("/oauth/register").json(&metadata).send().await.unwrap().json().await.unwrap();
        Self { server, cookie, client_id: as_str(&client["client_id"]).into() }
    }

    fn path(&self, changes: Fields<'_>) -> String {
        let mut fields = HashMap::from([
            ("client_id", &*self.client_id),
            ("response_type", "code"),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
        ]);
        fields.extend(changes.iter().copied());
        format!("/oauth/authorize?{}", encode_form(&Vec::from_iter(fields)))
    }

    async fn open(&self, changes: Fields<'_>) -> Response {
        self.server.get(&self.path(changes)).header("cookie", &self.cookie).send().await.unwrap()
    }

    /// Approves with `caps`, and exchanges the authorization code for tokens.
    async fn connect(&self, caps: Fields<'_>) -> Value {
        let page = self.open(&[]).await.text().await.unwrap();
        assert!(!page.contains("<b>"), "client_name is not HTML-escaped");
        let csrf = page.split(r#"name="csrf" value=""#).nth(1).and_then(|rest| rest.split('"').next()).expect(&page);
        let request = self.server.post(&self.path(&[])).header("cookie", &self.cookie);
        let params = parse_redirect_query(
            &submit_form(request, &[&[("csrf", csrf), ("decision", "approve")], caps].concat()).await,
        );
        assert_eq!(params["iss"], self.server.origin);
        self.exchange_token(&[
            ("grant_type", "authorization_code"),
            ("code", &params["code"]),
            ("code_verifier", VERIFIER),
        ])
        .await
    }

    async fn refresh(&self, tokens: &Value) -> Value {
        self.exchange_token(&[("grant_type", "refresh_token"), ("refresh_token", as_str(&tokens["refresh_token"]))])
            .await
    }

    async fn exchange_token(&self, fields: Fields<'_>) -> Value {
        let fields = [fields, &[("client_id", &self.client_id)]].concat();
        submit_form(self.server.post("/oauth/token"), &fields).await.json().await.unwrap()
    }

    async fn is_authorized(&self, tokens: &Value) -> bool {
        self.server.get_mcp_status(as_str(&tokens["access_token"])).await == 200
    }
}

fn encode_form(fields: Fields<'_>) -> String {
    Url::parse_with_params(CALLBACK, fields).unwrap().query().unwrap().into()
}

async fn submit_form(request: RequestBuilder, fields: Fields<'_>) -> Response {
    request.header("content-type", "application/x-www-form-urlencoded").body(encode_form(fields)).send().await.unwrap()
}

fn get_header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).unwrap_or_else(|| panic!("no {name} in {response:?}")).to_str().unwrap()
}

fn parse_redirect_query(response: &Response) -> HashMap<String, String> {
    Url::parse(get_header(response, "location")).unwrap().query_pairs().into_owned().collect()
}

#[tokio::test]
async fn reauthorized_client_is_the_same_agent_with_the_new_caps() {
    let fixture = Fixture::funded().await;
    let (flow, url) = (OAuthFlow::start(&fixture.farthing, &[]).await, fixture.sandbox.url("/evm/weather"));
    let pay = async |tokens: &Value| flow.server.pay(as_str(&tokens["access_token"]), &url, "report").await;

    assert_json_includes(&pay(&flow.connect(&[("per-call", "0")]).await).await, json!({ "reason": "over_call_cap" }));
    let tokens = flow.connect(&[]).await;
    let purchase = pay(&tokens).await;
    fixture.farthing.run(&["token", "revoke", as_str(&purchase["payment"]["agent"])]).await.assert_exit(0, "");
    assert!(!flow.is_authorized(&tokens).await);
    assert_eq!(flow.refresh(&tokens).await["error"], "invalid_grant");

    assert_json_includes(&pay(&flow.connect(&[]).await).await, json!({ "outcome": "ok", "replayed": true }));
    fixture.settle_and_verify([PRICE, 0]).await;
}

#[tokio::test]
async fn refresh_token_reuse_is_allowed_in_the_grace_period_and_revokes_its_family_after_it() {
    let fixture = Fixture::new().await;
    for (grace, survives) in [("1h", true), ("0s", false)] {
        let flow = OAuthFlow::start(&fixture.farthing.with("FARTHING_HOME", grace), &["--refresh-grace", grace]).await;
        let first = flow.connect(&[]).await;
        let second = flow.refresh(&first).await;
        assert!(flow.is_authorized(&second).await);

        assert_eq!(flow.refresh(&first).await["access_token"].is_string(), survives);
        assert_eq!(flow.is_authorized(&second).await, survives);
        assert_eq!(flow.refresh(&second).await["access_token"].is_string(), survives);
    }
}

#[tokio::test]
async fn token_is_valid_for_its_own_type_and_resource_until_revoked() {
    let fixture = Fixture::new().await;
    let flow = OAuthFlow::start(&fixture.farthing, &[]).await;
    let tokens = flow.connect(&[]).await;
    let (access, refresh) = (as_str(&tokens["access_token"]), as_str(&tokens["refresh_token"]));

    assert_eq!(flow.server.get_mcp_status(refresh).await, 401);
    assert_eq!(flow.refresh(&json!({ "refresh_token": access })).await["error"], "invalid_grant");
    assert_eq!(Server::start(&fixture.farthing, &[]).await.get_mcp_status(access).await, 401);
    assert!(flow.is_authorized(&tokens).await);
    assert_eq!(submit_form(flow.server.post("/oauth/revoke"), &[("token", refresh)]).await.status(), 200);
    assert!(!flow.is_authorized(&tokens).await);
}

#[tokio::test]
async fn invalid_request_redirects_to_the_client_with_its_error() {
    let fixture = Fixture::new().await;
    let flow = OAuthFlow::start(&fixture.farthing, &[]).await;
    for (change, error) in [
        (("code_challenge_method", "plain"), "invalid_request"),
        (("response_type", "token"), "unsupported_response_type"),
        (("resource", "https://other.example/mcp"), "invalid_target"),
        (("scope", "wallet:read admin"), "invalid_scope"),
    ] {
        let params = parse_redirect_query(&flow.open(&[change, ("state", "a&b")]).await);
        assert_eq!([&*params["error"], &*params["state"]], [error, "a&b"]);
    }
    assert_eq!(flow.open(&[("client_id", "unknown")]).await.status(), 422);
}

#[tokio::test]
async fn a_metadata_document_is_fetched_once_for_the_owner_under_the_address_rules() {
    let serve_metadata = async |request: Request, _| {
        let id = format!("http://{}/client.json", request.headers()["host"].to_str().unwrap());
        match request.uri().path() {
            "/moved" => Redirect::to(&id).into_response(),
            _ => Json(json!({ "client_id": id, "client_name": "Published", "redirect_uris": [CALLBACK] }))
                .into_response(),
        }
    };
    let (fixture, listed, unlisted) =
        (Fixture::new().await, MockSeller::start(serve_metadata).await, MockSeller::start(serve_metadata).await);
    let flow = OAuthFlow::start(&fixture.farthing.with_allowed_host(&listed.host), &[]).await;
    let flow = OAuthFlow { client_id: listed.url() + "client.json", ..flow };

    assert_eq!(flow.server.get(&flow.path(&[])).send().await.unwrap().status(), 401);
    assert_eq!(listed.list_request_headers().len(), 0);
    assert!(flow.is_authorized(&flow.connect(&[]).await).await);
    assert_eq!(listed.list_request_headers().len(), 1);
    for id in [listed.url() + "moved", listed.url() + "other.json", unlisted.url() + "client.json"] {
        assert_eq!(flow.open(&[("client_id", &id)]).await.status(), 422, "{id}");
    }
    assert_eq!((listed.list_request_headers().len(), unlisted.list_request_headers().len()), (3, 0));
}

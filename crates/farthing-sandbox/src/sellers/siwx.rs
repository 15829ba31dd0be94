//! Sellers that are paid once, and then authenticate the payer by `sign-in-with-x` (SIWX).

use std::collections::HashSet;
use std::sync::Arc;

use alloy_primitives::hex;
use axum::Json;
use axum::http::Method;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::signatures::{is_ed25519_signer, recover_eip191_signer};
use crate::Chain;
use crate::selling::{Sale, Seller, SellerRegistry, SellerRequest, SellerResult, Terms, infer_schema};

const EXTENSION: &str = "sign-in-with-x";
const LIFETIME: SignedDuration = SignedDuration::from_mins(5);
const FOREIGN_DOMAIN: &str = "bank.example";

#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    Honest,
    DropConnection,
    ForeignDomain,
}

#[derive(Default)]
struct SellerState {
    payers: HashSet<String>,
    used_nonces: HashSet<String>,
}

pub fn register_routes(registry: &mut SellerRegistry) {
    for (path, behaviour, description) in [
        ("/siwx/article", Behaviour::Honest, "An article that is paid for once, and read again by signing in"),
        ("/siwx/dropped", Behaviour::DropConnection, "Takes the money and hangs up, but lets the payer sign in"),
        ("/siwx/foreign", Behaviour::ForeignDomain, "Asks for a sign-in to another site"),
    ] {
        let (terms, state) = (Terms::new(&Chain::ALL, "Members' article", description), Arc::<Mutex<_>>::default());
        registry.add_listed_route(
            Some(Method::GET),
            path,
            Seller::new(terms, move |sale| sell_article(sale, behaviour, state.clone())),
        );
    }
}

async fn sell_article(mut sale: Sale, behaviour: Behaviour, state: Arc<Mutex<SellerState>>) -> SellerResult {
    let article = Json(json!({ "title": "On paying once", "text": "The second reading is free." }));
    if let Some(proof) = Proof::from_request(&sale.request) {
        let mut state = state.lock();
        if state.payers.contains(&proof.address) && state.used_nonces.insert(proof.nonce) {
            return Ok(article.into_response());
        }
    }
    let domain = if behaviour == Behaviour::ForeignDomain { FOREIGN_DOMAIN } else { sale.request.host() };
    sale.terms.extensions.insert(EXTENSION.to_owned(), build_siwx_challenge(domain, sale.request.uri.path()));
    let receipt = sale.verify_and_settle().await?;
    state.lock().payers.insert(receipt.payer.clone());
    Ok(if behaviour == Behaviour::DropConnection {
        sale.request.connection.close()
    } else {
        receipt.attach_to(article)
    })
}

fn build_siwx_challenge(domain: &str, path: &str) -> Value {
    let (now, uri) = (Timestamp::now(), format!("http://{domain}{path}"));
    let info = json!({
        "domain": domain,
        "uri": uri,
        "version": "1",
        "nonce": hex::encode(rand::random::<[u8; 16]>()),
        "issuedAt": format!("{now:.3}"),
        "expirationTime": format!("{:.3}", now + LIFETIME),
        "statement": "Sign in to read what you have bought",
        "resources": [uri],
    });
    let chains = [(Chain::Evm, "eip191"), (Chain::Solana, "ed25519")];
    let chains = chains.map(|(chain, kind)| json!({ "chainId": chain.caip2(), "type": kind }));
    json!({ "schema": infer_schema(&info), "info": info, "supportedChains": chains })
}

/// The `SIGN-IN-WITH-X` header. Timestamps stay strings, because the signature covers their exact text.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Proof {
    domain: String,
    address: String,
    statement: Option<String>,
    uri: String,
    version: String,
    chain_id: String,
    r#type: String,
    nonce: String,
    issued_at: String,
    expiration_time: Option<String>,
    not_before: Option<String>,
    request_id: Option<String>,
    resources: Option<Vec<String>>,
    signature: String,
}

impl Proof {
    fn from_request(request: &SellerRequest) -> Option<Proof> {
        let proof: Proof = serde_json::from_slice(&BASE64_STANDARD.decode(request.header(EXTENSION)?).ok()?).ok()?;
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        let matches_origin = proof.domain == request.host() && origin(&proof.uri)? == origin(&request.url())?;
        (matches_origin && proof.is_current() && proof.is_signed()).then_some(proof)
    }

    fn is_current(&self) -> bool {
        let now = Timestamp::now();
        let within = |text: &str, from, to| text.parse().is_ok_and(|time: Timestamp| (from..=to).contains(&time));
        within(&self.issued_at, now - LIFETIME, now)
            && self.expiration_time.as_ref().is_none_or(|time| within(time, now, Timestamp::MAX))
            && self.not_before.as_ref().is_none_or(|time| within(time, Timestamp::MIN, now))
    }

    fn is_signed(&self) -> bool {
        match (self.chain_id.split_once(':'), self.r#type.as_str()) {
            (Some(("eip155", chain)), "eip191") => {
                let signer =
                    recover_eip191_signer(self.build_message("Ethereum", chain, "\n").as_bytes(), &self.signature);
                signer.is_some_and(|signer| signer.to_string() == self.address)
            }
            (Some(("solana", chain)), "ed25519") => {
                is_ed25519_signer(self.build_message("Solana", chain, "").as_bytes(), &self.signature, &self.address)
            }
            _ => false,
        }
    }

    /// Builds the signed message. `no_statement` replaces a missing statement, and differs by chain.
    fn build_message(&self, account: &str, chain: &str, no_statement: &str) -> String {
        let Proof { domain, address, uri, version, nonce, issued_at, .. } = self;
        let statement = self.statement.as_ref().map_or(no_statement.to_owned(), |text| format!("{text}\n\n"));
        let mut lines = vec![format!(
            "{domain} wants you to sign in with your {account} account:\n{address}\n\n{statement}\
             URI: {uri}\nVersion: {version}\nChain ID: {chain}\nNonce: {nonce}\nIssued At: {issued_at}"
        )];
        lines.extend(self.expiration_time.iter().map(|time| format!("Expiration Time: {time}")));
        lines.extend(self.not_before.iter().map(|time| format!("Not Before: {time}")));
        lines.extend(self.request_id.iter().map(|id| format!("Request ID: {id}")));
        lines.extend(self.resources.iter().map(|_| "Resources:".to_owned()));
        lines.extend(self.resources.iter().flatten().map(|uri| format!("- {uri}")));
        lines.join("\n")
    }
}

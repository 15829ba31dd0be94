//! Parses a challenge into offers. The network table takes precedence over seller-supplied values.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use farthing_core::network::EvmToken;
use farthing_core::signing::{Memo, Method};
use farthing_core::text::to_single_line;
use farthing_core::time::HOUR;
use farthing_core::{Family, Network, Scheme};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::constraints::Constraints;
use crate::credential::Transport;
use crate::credential::x402::{BAZAAR, CredentialContext, EchoedFields, GAS_SPONSORING, PAYMENT_IDENTIFIER, Version};
use crate::offer::{self, MAX_SELLER_CHARS, parse_terms, quote_name};
use crate::siwx::{self, SiwxChallenge};
use crate::{Offer, Paywall, parse_address};

/// The protocol's own limit on `accepts`.
const MAX_OFFERS: usize = 1024;
const MAX_MEMO_BYTES: usize = 256;
const MAX_INPUT_BYTES: usize = 4000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Challenge<'a> {
    x402_version: u8,
    #[serde(borrow)]
    accepts: Vec<&'a RawValue>,
    error: Option<Value>,
    resource: Option<Box<RawValue>>,
    extensions: Option<BTreeMap<String, Box<RawValue>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    scheme: String,
    network: String,
    amount: Option<String>,
    max_amount_required: Option<String>,
    asset: String,
    pay_to: String,
    max_timeout_seconds: Option<f64>,
    extra: Option<Extra>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Extra {
    name: Option<String>,
    version: Option<String>,
    verifying_contract: Option<String>,
    asset_transfer_method: Option<String>,
    payment_flow: Option<String>,
    facilitator_address: Option<String>,
    fee_payer: Option<String>,
    memo: Option<String>,
}

/// The same `accepts` entry, read for its [`Constraints`]. `#[serde(flatten)]` in [`Extra`] would instead parse every
/// unknown field, and refuse an offer for a number that is out of range.
#[derive(Deserialize)]
struct EntryConstraints {
    extra: Option<Constraints>,
}

pub(super) fn parse_challenge(json: &[u8], transport: Transport) -> Option<Paywall> {
    let challenge: Challenge = serde_json::from_slice(json).ok()?;
    let version = match challenge.x402_version {
        1 => Version::One,
        2 => Version::Two,
        _ => return None,
    };
    let echo = Arc::new(EchoedFields {
        transport,
        resource: challenge.resource,
        extensions: challenge.extensions.unwrap_or_default(),
    });
    let paywall = Paywall {
        siwx: echo.extensions.get(siwx::HEADER).and_then(|extension| SiwxChallenge::parse(extension)),
        seller_message: challenge
            .error
            .as_ref()
            .and_then(Value::as_str)
            .map(|text| to_single_line(text, MAX_SELLER_CHARS)),
        input: match version {
            Version::One => {
                challenge.accepts.first().and_then(|entry| parse_input_description(entry, "/outputSchema/input"))
            }
            Version::Two => {
                echo.extensions.get(BAZAAR).and_then(|bazaar| parse_input_description(bazaar, "/info/input"))
            }
        },
        ..Paywall::default()
    };
    Some(
        paywall.with_offers(
            challenge.accepts.into_iter().take(MAX_OFFERS).map(|entry| parse_offer(entry, version, &echo)),
        ),
    )
}

fn parse_input_description(description: &RawValue, pointer: &str) -> Option<Value> {
    let input = serde_json::from_str::<Value>(description.get()).ok()?.pointer_mut(pointer)?.take();
    (input.to_string().len() <= MAX_INPUT_BYTES).then_some(input)
}

fn parse_offer(raw: &RawValue, version: Version, echo: &Arc<EchoedFields>) -> Result<Offer, String> {
    const PARSE_ERROR: &str = "an offer that cannot be read";
    let entry: Entry = serde_json::from_str(raw.get()).map_err(|_| PARSE_ERROR)?;
    let network =
        Network::find(&entry.network).ok_or_else(|| format!("the unknown network {}", quote_name(&entry.network)))?;
    let scheme = match entry.scheme.as_str() {
        "exact" => Scheme::Exact,
        "upto" if network.evm.is_some() && version == Version::Two => Scheme::Upto,
        other => return Err(format!("the scheme {} on {network}", quote_name(other))),
    };
    let (price, default_lifetime) = match version {
        Version::One => (entry.max_amount_required, 60),
        Version::Two => (entry.amount, 300),
    };
    let terms = parse_terms(network, scheme, &entry.asset, &price.unwrap_or_default(), &entry.pay_to)?;

    let constraints: EntryConstraints = serde_json::from_str(raw.get()).map_err(|_| PARSE_ERROR)?;
    constraints.extra.unwrap_or_default().check_transfer(network.family())?;
    let extra = entry.extra.unwrap_or_default();
    if let Some(flow) = extra.payment_flow.as_deref().filter(|flow| !matches!(*flow, "authorization" | "upfront")) {
        return Err(format!("the payment flow {}", quote_name(flow)));
    }
    let method = match network.evm {
        Some(token) => {
            check_domain(network, token, &extra)?;
            let is_sponsored = version == Version::Two && echo.extensions.contains_key(GAS_SPONSORING);
            select_evm_method(
                scheme,
                &extra,
                is_sponsored,
                parse_lifetime(entry.max_timeout_seconds, default_lifetime)?,
            )?
        }
        None => select_solana_method(extra, version)?,
    };
    Ok(Offer {
        terms,
        expires_at_ms: None,
        method,
        is_idempotent: version == Version::Two && echo.extensions.contains_key(PAYMENT_IDENTIFIER),
        reply: offer::CredentialContext::X402(CredentialContext {
            version,
            network: entry.network,
            accepted: raw.to_owned(),
            echo: echo.clone(),
        }),
    })
}

/// A live authorization reserves budget, so its lifetime is at most one hour.
fn parse_lifetime(requested_seconds: Option<f64>, default_seconds: u64) -> Result<Duration, &'static str> {
    match requested_seconds {
        None => Ok(Duration::from_secs(default_seconds)),
        Some(seconds) if seconds > 0.0 => Ok(Duration::from_secs(seconds.ceil() as u64).min(HOUR)),
        Some(_) => Err("a maxTimeoutSeconds that is not positive"),
    }
}

fn check_domain(network: &Network, token: EvmToken, extra: &Extra) -> Result<(), String> {
    let is_tokens_own_domain = extra.name.as_deref().is_none_or(|name| name == token.domain_name)
        && extra.version.as_deref().is_none_or(|version| version == EvmToken::DOMAIN_VERSION)
        && extra.verifying_contract.as_deref().is_none_or(|contract| network.same_address(contract, network.usdc));
    is_tokens_own_domain
        .then_some(())
        .ok_or_else(|| format!("a signature on {network} that is not for USDC itself (as for Circle Gateway)"))
}

fn select_evm_method(scheme: Scheme, extra: &Extra, is_sponsored: bool, lifetime: Duration) -> Result<Method, String> {
    let facilitator = || extra.facilitator_address.as_deref().and_then(|address| parse_address(Family::Evm, address));
    match (scheme, extra.asset_transfer_method.as_deref()) {
        (Scheme::Exact, None | Some("eip3009")) => Ok(Method::Eip3009 { lifetime, nonce: None }),
        (_, None | Some("permit2")) if !is_sponsored => {
            Err("Permit2 without sponsored gas (eip2612GasSponsoring)".into())
        }
        (Scheme::Exact, Some("permit2")) => Ok(Method::Permit2 { lifetime, facilitator: None }),
        (_, None | Some("permit2")) => Ok(Method::Permit2 {
            lifetime,
            facilitator: Some(facilitator().ok_or("an upto offer with no facilitator")?),
        }),
        (_, Some(other)) => Err(format!("the transfer method {}", quote_name(other))),
    }
}

fn select_solana_method(extra: Extra, version: Version) -> Result<Method, String> {
    let fee_payer = extra.fee_payer.and_then(|address| parse_address(Family::Solana, &address));
    let memo = match (extra.memo.filter(|memo| !memo.is_empty()), version) {
        (Some(memo), _) if memo.len() > MAX_MEMO_BYTES => return Err(format!("a memo over {MAX_MEMO_BYTES} bytes")),
        (Some(memo), _) => Memo::Exactly(memo),
        // The version 1 facilitator requires exactly three instructions.
        (None, Version::One) => Memo::Forbidden,
        (None, Version::Two) => Memo::BuyersChoice,
    };
    Ok(Method::SolanaTransfer { fee_payer: fee_payer.ok_or("a Solana offer with no fee payer")?, memo })
}

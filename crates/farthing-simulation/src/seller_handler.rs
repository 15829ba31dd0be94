//! Handles requests to sellers, which settle late, partially or never, and send false receipts.

use http::HeaderMap;
use serde_json::{Value, json};

use super::chain::NetworkId;
use super::clock::{Millis, SECOND, now, sleep_ms};
use super::node::transaction_id;
use super::seller::SELLER_COUNT;
use super::wire::{HttpResponse, SellerTerms, build_mcp_response, build_response, parse_payment};
use super::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
enum SettlementBehavior {
    Now,
    /// At any time while the payment is valid, or just after.
    Late,
    Never,
    /// On Solana the transaction is included, and fails.
    Fails,
}

#[derive(Clone, Copy, Debug)]
enum ResponseBehavior {
    Normal,
    WithoutReceipt,
    /// With the receipt of another payment, or of none.
    FalseReceipt,
    RepeatChallenge,
    RaisePrice,
    Error,
    Delayed,
}

/// Handles a request for `purchase_index`. `message` is its body, which is JSON-RPC for an MCP server.
pub async fn handle_request(
    world: &World,
    purchase_index: usize,
    headers: &HeaderMap,
    message: &Value,
) -> HttpResponse {
    let (seller, is_mcp) = (purchase_index % SELLER_COUNT, message.get("jsonrpc").is_some());
    if is_mcp && message["method"] != "tools/call" {
        return build_mcp_response(&json!({ "protocolVersion": "2025-11-25" }));
    }
    let terms = |may_change: u32| {
        let state = &mut *world.state();
        let seller = &mut state.sellers[seller];
        if state.rng.random_bool(state.faults.seller.min(may_change)) {
            seller.change_terms(&mut state.rng);
        }
        seller.serial += 1;
        let markup = if seller.repriced_purchases.contains(&purchase_index) { 10 } else { 1 };
        (SellerTerms { price: seller.offer.price * markup, ..seller.offer }, seller.serial)
    };
    let Some((payment, is_ceiling)) = parse_payment(headers, message) else {
        let (offer, serial) = terms(60);
        return offer.build_challenge(is_mcp, serial);
    };

    let (settlement_behavior, response_behavior) = choose_behavior(world);
    let (network_id, amount, expires_at) = (payment.network_id, payment.amount, payment.expires_at);
    let lifetime_ms = expires_at as i64 - now() as i64;
    let observation_index = world.state().chains.record_observation(payment, purchase_index);
    world.trace(format_args!(
        "purchase {purchase_index}: payment {observation_index} of {amount} on {network_id:?} for {lifetime_ms} ms, {settlement_behavior:?}, {response_behavior:?}"
    ));
    let transferred_amount = if is_ceiling { world.random_range(1..amount + 1) } else { amount };
    let inclusion = match settlement_behavior {
        SettlementBehavior::Now => world.state().chains.submit(observation_index, Some(transferred_amount)),
        SettlementBehavior::Fails if network_id == NetworkId::Solana => {
            world.state().chains.submit(observation_index, None).and(None)
        }
        SettlementBehavior::Late => settle_late(world, observation_index, transferred_amount, expires_at),
        SettlementBehavior::Fails | SettlementBehavior::Never => None,
    };
    if let Some(inclusion) = inclusion {
        sleep_ms(network_id.get_block_time(inclusion.block) - now()).await;
    }
    if matches!(response_behavior, ResponseBehavior::RaisePrice) {
        world.state().sellers[seller].repriced_purchases.push(purchase_index);
    }
    let (offer, serial) = terms(if matches!(response_behavior, ResponseBehavior::RepeatChallenge) { 700 } else { 0 });
    let receipt = match response_behavior {
        ResponseBehavior::Normal | ResponseBehavior::Delayed if inclusion.is_some() => {
            inclusion.map(|inclusion| inclusion.serial)
        }
        ResponseBehavior::Normal
        | ResponseBehavior::Delayed
        | ResponseBehavior::RepeatChallenge
        | ResponseBehavior::RaisePrice => {
            return offer.build_challenge(is_mcp, serial);
        }
        ResponseBehavior::Error => return build_response(world.choose(&[400, 500, 503]), None, &json!({})),
        ResponseBehavior::WithoutReceipt => None,
        ResponseBehavior::FalseReceipt => Some(world.random_range(0..2 * observation_index as u64 + 1)),
    };
    if matches!(response_behavior, ResponseBehavior::Delayed) {
        sleep_ms(world.random_range(SECOND..200 * SECOND)).await;
    }
    let response = json!({ "serial": serial });
    world.state().evidence.purchases[purchase_index].served.push(response.clone());
    offer.build_paid_response(is_mcp, &response, receipt.map(|serial| transaction_id(network_id, serial)))
}

fn choose_behavior(world: &World) -> (SettlementBehavior, ResponseBehavior) {
    use ResponseBehavior::*;
    if !world.should_inject(|faults| faults.seller) {
        return (SettlementBehavior::Now, Normal);
    }
    (
        world.choose(&[
            SettlementBehavior::Now,
            SettlementBehavior::Late,
            SettlementBehavior::Late,
            SettlementBehavior::Never,
            SettlementBehavior::Fails,
        ]),
        world.choose(&[WithoutReceipt, FalseReceipt, RepeatChallenge, RepeatChallenge, RaisePrice, Error, Delayed]),
    )
}

fn settle_late<T>(world: &World, observation_index: usize, transferred_amount: u64, expires_at: Millis) -> Option<T> {
    let (world, lifetime_ms) = (world.clone(), expires_at.saturating_sub(now()));
    let delay = if world.random_bool(400) {
        lifetime_ms.saturating_sub(world.random_range(0..4 * SECOND))
    } else {
        world.random_range(0..lifetime_ms + 1)
    };
    tokio::spawn(async move {
        sleep_ms(delay).await;
        let is_included = world.state().chains.submit(observation_index, Some(transferred_amount)).is_some();
        world.trace(format_args!("payment {observation_index} is submitted late: {is_included}"));
    });
    None
}

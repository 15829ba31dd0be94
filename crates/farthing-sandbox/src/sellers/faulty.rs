//! Sellers that fail or misreport at the points where a wallet could pay twice.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use alloy_primitives::B256;
use axum::http::StatusCode;
use solana_signature::Signature;

use super::responses;
use crate::Chain;
use crate::facilitator::PaymentKind;
use crate::selling::{ErrorResponse, PAYMENT_REQUIRED, Sale, Seller, SellerRegistry, SellerResult, Terms};

const DEFAULT_DELAY_MS: u64 = 1000;

pub fn register_routes(registry: &mut SellerRegistry) {
    for chain in Chain::ALL {
        for (name, seller) in build_sellers(PaymentKind::Exact, chain) {
            registry.add_listed_route(None, &format!("/fault/{}/{name}", chain.slug()), seller);
        }
    }
}

/// The faulty sellers for `kind` on `chain`, by behaviour name.
pub fn build_sellers(kind: PaymentKind, chain: Chain) -> Vec<(&'static str, Seller)> {
    let terms = |description| Terms::new(&[chain], "Faulty seller", description).with_kind(kind);
    let short_lived = Terms { max_timeout_seconds: 60, ..terms("Fails, and keeps the payment unsettled") };
    let request_count = AtomicU32::new(0);
    let raise_price = move |sale| double_price(sale, request_count.fetch_add(1, Ordering::Relaxed));
    let mut sellers = vec![
        ("settle-then-500", Seller::new(terms("Takes the money, then fails"), settle_then_500)),
        ("settle-then-drop", Seller::new(terms("Takes the money, then hangs up"), settle_then_drop)),
        ("settle-then-hang", Seller::new(terms("Takes the money, and never answers"), settle_then_hang)),
        ("settle-then-402", Seller::new(terms("Takes the money, then asks again"), settle_then_402)),
        ("keep", Seller::new(short_lived, store_payment)),
        ("lie-settled", Seller::new(terms("Makes up a receipt"), move |sale| fake_receipt(sale, chain))),
        ("price-jump", Seller::new(terms("Doubles its price on every request"), raise_price)),
        ("slow", Seller::new(terms("Waits ?ms= before it settles"), settle_after_delay)),
    ];
    if kind == PaymentKind::Upto {
        sellers.push(("understates", Seller::new(terms("Takes the ceiling, and reports less"), underreport_charge)));
    }
    sellers
}

fn build_server_error() -> SellerResult {
    Err(ErrorResponse::new(StatusCode::INTERNAL_SERVER_ERROR, "something went wrong"))
}

async fn settle_then_500(sale: Sale) -> SellerResult {
    sale.verify_and_settle().await?;
    build_server_error()
}

async fn settle_then_drop(sale: Sale) -> SellerResult {
    sale.verify_and_settle().await?;
    Ok(sale.request.connection.close())
}

async fn settle_then_hang(sale: Sale) -> SellerResult {
    sale.verify_and_settle().await?;
    Ok(sale.request.connection.hang().await)
}

async fn settle_then_402(sale: Sale) -> SellerResult {
    sale.verify_and_settle().await?;
    Err(sale.build_challenge(PAYMENT_REQUIRED))
}

/// The request log stores the payment for [`crate::Sandbox::settle_all`].
async fn store_payment(sale: Sale) -> SellerResult {
    sale.verify().await?;
    build_server_error()
}

async fn fake_receipt(sale: Sale, chain: Chain) -> SellerResult {
    let fake_transaction = match chain {
        Chain::Evm => B256::new(rand::random()).to_string(),
        Chain::Solana => Signature::from(rand::random::<[u8; 64]>()).to_string(),
    };
    Ok(sale.verify().await?.build_receipt(&fake_transaction).attach_to(responses::build_weather(&sale)?))
}

async fn double_price(mut sale: Sale, request_index: u32) -> SellerResult {
    sale.terms.amount_atomic = sale.terms.amount_atomic.saturating_mul(2u64.saturating_pow(request_index));
    Err(sale.build_challenge(PAYMENT_REQUIRED))
}

async fn underreport_charge(sale: Sale) -> SellerResult {
    let (verified, Terms { amount_atomic: ceiling, charge, .. }) = (sale.verify().await?, &sale.terms);
    let receipt = sale.settle(verified.with_charge(*ceiling)).await?;
    Ok(verified
        .with_charge((*charge).min(ceiling / 2))
        .build_receipt(&receipt.transaction)
        .attach_to(responses::build_weather(&sale)?))
}

async fn settle_after_delay(sale: Sale) -> SellerResult {
    let delay = Duration::from_millis(sale.request.get_param("ms")?.unwrap_or(DEFAULT_DELAY_MS));
    let verified = sale.verify().await?;
    tokio::time::sleep(delay).await;
    Ok(sale.settle(verified).await?.attach_to(responses::build_weather(&sale)?))
}

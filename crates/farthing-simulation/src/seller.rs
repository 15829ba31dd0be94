//! The state of the model sellers, which change their terms at random.

use super::chain::NetworkId;
use super::clock::SECOND;
use super::random::SeededRng;
use super::wire::{EVM_PAYEES, Protocol, SellerTerms};

pub const SELLER_COUNT: usize = 12;
/// Prices differ by a millionth or more, so that sums seldom agree by chance.
pub const PRICES: std::ops::Range<u64> = 5_000..60_000;
const PROTOCOLS: [Protocol; 6] =
    [Protocol::X402V1, Protocol::X402V2, Protocol::X402V2, Protocol::Permit2, Protocol::Upto, Protocol::Mpp];

pub struct Seller {
    pub offer: SellerTerms,
    /// Counts its challenges and paid responses.
    pub serial: u64,
    /// The purchases for which it was paid and now requires ten times the price.
    pub repriced_purchases: Vec<usize>,
}

impl Seller {
    pub fn generate_all(rng: &mut SeededRng) -> Vec<Self> {
        (0..SELLER_COUNT as u64)
            .map(|number| Self { offer: generate_terms(rng), serial: number << 32, repriced_purchases: Vec::new() })
            .collect()
    }

    pub fn change_terms(&mut self, rng: &mut SeededRng) {
        let other = generate_terms(rng);
        self.offer = match rng.random_range(0..5) {
            0 => other,
            1 => SellerTerms { protocol: other.protocol, ..self.offer },
            2 => SellerTerms { evm_payee: other.evm_payee, ..self.offer },
            _ => SellerTerms { price: other.price, ..self.offer },
        };
    }
}

fn generate_terms(rng: &mut SeededRng) -> SellerTerms {
    SellerTerms {
        protocol: rng.choose(&PROTOCOLS),
        network_id: rng.choose(&[NetworkId::Base, NetworkId::Base, NetworkId::Base, NetworkId::Solana]),
        price: rng.random_range(PRICES),
        evm_payee: rng.choose(&EVM_PAYEES),
        lifetime: rng.choose(&[20, 60, 180]) * SECOND,
        is_idempotent: rng.random_bool(300),
    }
}

//! USDC sent from the wallet with no seller.

use farthing_core::outcome::Rejection;
use farthing_core::{Network, Scheme, Terms, Usdc};
use farthing_protocol::parse_typed_address;

use crate::{Agent, Wallet};

const MAX_MEMO_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub struct Transfer {
    pub(crate) terms: Terms,
    /// On Solana it goes on chain, where anyone can read it.
    pub(crate) memo: Option<String>,
}

impl Transfer {
    pub fn new(agent: &Agent, network: &str, to: &str, amount: Usdc, memo: Option<String>) -> Result<Self, Rejection> {
        let network = agent.wallet().find_enabled_network(network, "one", |_| true)?;
        let pay_to = parse_typed_address(network, to).map_err(|why| Rejection::invalid("to", why))?;
        check_amount(amount)?;
        if memo.as_ref().is_some_and(|memo| memo.len() > MAX_MEMO_BYTES || memo.contains(char::is_control)) {
            return Err(Rejection::invalid("memo", "expected one line of at most 256 bytes"));
        }
        Ok(Self {
            terms: Terms { amount, network, pay_to, scheme: Scheme::Transfer },
            memo: memo.filter(|memo| !memo.is_empty()),
        })
    }

    /// The recipient, by CAIP-10.
    pub(crate) fn account_id(&self) -> String {
        format!("{}:{}", self.terms.network.id, self.terms.pay_to)
    }
}

pub(crate) fn check_amount(amount: Usdc) -> Result<(), Rejection> {
    if amount == Usdc::ZERO { Err(Rejection::invalid("amount_usdc", "it must be more than zero")) } else { Ok(()) }
}

impl Wallet {
    /// An enabled network that `is_eligible`, by its name or CAIP-2 id. `which` says in words what suits.
    pub(crate) fn find_enabled_network(
        &self,
        name: &str,
        which: &str,
        is_eligible: fn(&Network) -> bool,
    ) -> Result<&'static Network, Rejection> {
        let enabled = || self.chains.iter().map(|chain| chain.network()).filter(|network| is_eligible(network));
        Network::find(name.trim()).filter(|named| enabled().any(|network| network == *named)).ok_or_else(|| {
            let names: Vec<&str> = enabled().map(|network| network.name).collect();
            Rejection::invalid(
                "network",
                format!("expected {which} that FARTHING_NETWORKS enables: {}", names.join(", ")),
            )
        })
    }
}

//! The two chains and their shared clock.

mod clock;
pub mod evm;
pub mod solana;
mod timeline;
mod versioned;

use parking_lot::Mutex;

use self::clock::Clock;
use self::evm::EvmChain;
use self::solana::SolanaChain;

pub struct Chains {
    pub clock: Clock,
    pub evm: Mutex<EvmChain>,
    pub solana: Mutex<SolanaChain>,
}

impl Chains {
    pub fn new() -> anyhow::Result<Chains> {
        let clock = Clock::default();
        let evm = Mutex::new(EvmChain::new(clock.clone())?);
        let solana = Mutex::new(SolanaChain::new(clock.clone())?);
        Ok(Chains { clock, evm, solana })
    }

    pub fn finalize(&self) {
        self.evm.lock().finalize();
        self.solana.lock().finalize();
    }

    pub fn advance(&self, seconds: u64) {
        self.clock.advance(seconds);
        self.finalize();
    }
}

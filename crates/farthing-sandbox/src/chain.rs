//! The names of the sandbox's chains.

/// One of the sandbox's chains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Chain {
    /// Emulates Base Sepolia.
    Evm,
    /// Emulates Solana devnet.
    Solana,
}

impl Chain {
    /// Every chain.
    pub const ALL: [Chain; 2] = [Chain::Evm, Chain::Solana];

    /// The network's name in x402 version 1.
    pub fn network_name(self) -> &'static str {
        match self {
            Chain::Evm => "base-sepolia",
            Chain::Solana => "solana-devnet",
        }
    }

    /// The network's CAIP-2 id, used by x402 version 2.
    pub fn caip2(self) -> &'static str {
        match self {
            Chain::Evm => "eip155:84532",
            Chain::Solana => "solana:EtWTRABZaYq6iMfeYKouRu166VU2xqa1",
        }
    }

    /// The chain's segment in the sellers' paths.
    pub fn slug(self) -> &'static str {
        match self {
            Chain::Evm => "evm",
            Chain::Solana => "sol",
        }
    }
}

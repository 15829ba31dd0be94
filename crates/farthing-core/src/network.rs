//! The networks on which Circle issues USDC. Supporting another EVM network is one more row.

use std::fmt;

crate::named_enum! {
    /// A kind of chain: one key format and one way to pay.
    pub enum Family {
        Evm = "evm",
        Solana = "solana",
    }
}

/// A chain and its canonical USDC.
#[derive(Debug, Eq)]
pub struct Network {
    /// The name in settings, which is also x402 version 1's where that has one.
    pub name: &'static str,
    pub title: &'static str,
    /// The CAIP-2 id.
    pub id: &'static str,
    pub testnet: bool,
    /// The coin that pays for gas.
    pub coin: &'static str,
    /// The token's address or mint.
    pub usdc: &'static str,
    pub public_rpc: &'static str,
    explorer: &'static str,
    /// Absent on Solana.
    pub evm: Option<EvmToken>,
}

/// What an EVM network's USDC signs under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EvmToken {
    pub chain_id: u64,
    /// The `name` of its EIP-712 domain.
    pub domain_name: &'static str,
}

impl EvmToken {
    /// The `version` of its EIP-712 domain.
    pub const DOMAIN_VERSION: &'static str = "2";
}

impl Network {
    /// Finds a network by its name or its CAIP-2 id.
    pub fn find(name_or_id: &str) -> Option<&'static Self> {
        NETWORKS.iter().find(|network| network.id == name_or_id || network.name.eq_ignore_ascii_case(name_or_id))
    }

    pub fn family(&self) -> Family {
        if self.evm.is_some() { Family::Evm } else { Family::Solana }
    }

    /// Whether USDC is also the coin that pays for gas, as on Arc.
    pub fn has_native_usdc(&self) -> bool {
        self.coin == "USDC"
    }

    /// Whether two spellings are one address here. Only EVM addresses ignore letter case.
    pub fn same_address(&self, a: &str, b: &str) -> bool {
        a == b || (self.evm.is_some() && a.eq_ignore_ascii_case(b))
    }

    /// Where a person can look at a transaction.
    pub fn explorer_url(&self, transaction: &str) -> String {
        let cluster = if self.evm.is_none() && self.testnet { "?cluster=devnet" } else { "" };
        format!("{}/tx/{transaction}{cluster}", self.explorer)
    }

    /// The explorer's front page.
    pub fn explorer(&self) -> &'static str {
        self.explorer
    }
}

impl PartialEq for Network {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

const MAIN: bool = false;
const TEST: bool = true;

macro_rules! evm {
    ($name:literal, $title:literal, $chain_id:literal, $testnet:expr, $coin:literal, $usdc:literal, $domain:literal,
     $rpc:literal, $explorer:literal) => {
        Network {
            name: $name,
            title: $title,
            id: concat!("eip155:", $chain_id),
            testnet: $testnet,
            coin: $coin,
            usdc: $usdc,
            public_rpc: concat!("https://", $rpc),
            explorer: concat!("https://", $explorer),
            evm: Some(EvmToken { chain_id: $chain_id, domain_name: $domain }),
        }
    };
}

/// Every supported network. Bridged tokens are left out, since they carry a bridge's risk.
#[rustfmt::skip]
pub static NETWORKS: &[Network] = &[
    evm!("base", "Base", 8453, MAIN, "ETH", "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913", "USD Coin", "mainnet.base.org", "basescan.org"),
    evm!("base-sepolia", "Base Sepolia", 84532, TEST, "ETH", "0x036CbD53842c5426634e7929541eC2318f3dCF7e", "USDC", "sepolia.base.org", "sepolia.basescan.org"),
    evm!("arc", "Arc", 5042, MAIN, "USDC", "0x3600000000000000000000000000000000000000", "USDC", "rpc.mainnet.arc.io", "explorer.arc.io"),
    evm!("arc-testnet", "Arc testnet", 5042002, TEST, "USDC", "0x3600000000000000000000000000000000000000", "USDC", "rpc.testnet.arc.io", "explorer.testnet.arc.io"),
    evm!("ethereum", "Ethereum", 1, MAIN, "ETH", "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48", "USD Coin", "ethereum.reth.rs/rpc", "etherscan.io"),
    evm!("polygon", "Polygon", 137, MAIN, "POL", "0x3c499c542cEF5E3811e1192ce70d8cC03d5c3359", "USD Coin", "polygon.drpc.org", "polygonscan.com"),
    evm!("polygon-amoy", "Polygon Amoy", 80002, TEST, "POL", "0x41E94Eb019C0762f9Bfcf9Fb1E58725BfB0e7582", "USDC", "polygon-amoy.drpc.org", "amoy.polygonscan.com"),
    evm!("arbitrum", "Arbitrum One", 42161, MAIN, "ETH", "0xaf88d065e77c8cC2239327C5EDb3A432268e5831", "USD Coin", "arb1.arbitrum.io/rpc", "arbiscan.io"),
    evm!("arbitrum-sepolia", "Arbitrum Sepolia", 421614, TEST, "ETH", "0x75faf114eafb1BDbe2F0316DF893fd58CE46AA4d", "USD Coin", "sepolia-rollup.arbitrum.io/rpc", "sepolia.arbiscan.io"),
    evm!("avalanche", "Avalanche", 43114, MAIN, "AVAX", "0xB97EF9Ef8734C71904D8002F8b6Bc66Dd9c48a6E", "USD Coin", "api.avax.network/ext/bc/C/rpc", "snowtrace.io"),
    evm!("avalanche-fuji", "Avalanche Fuji", 43113, TEST, "AVAX", "0x5425890298aed601595a70AB815c96711a31Bc65", "USD Coin", "api.avax-test.network/ext/bc/C/rpc", "testnet.snowtrace.io"),
    evm!("monad", "Monad", 143, MAIN, "MON", "0x754704Bc059F8C67012fEd69BC8A327a5aafb603", "USDC", "rpc.monad.xyz", "monadscan.com"),
    evm!("monad-testnet", "Monad testnet", 10143, TEST, "MON", "0x534b2f3A21130d7a60830c2Df862319e593943A3", "USDC", "testnet-rpc.monad.xyz", "testnet.monadexplorer.com"),
    evm!("sei", "Sei", 1329, MAIN, "SEI", "0xe15fC38F6D8c56aF07bbCBe3BAf5708A2Bf42392", "USDC", "evm-rpc.sei-apis.com", "seiscan.io"),
    evm!("sei-testnet", "Sei testnet", 1328, TEST, "SEI", "0x4fCF1784B31630811181f670Aea7A7bEF803eaED", "USDC", "evm-rpc-testnet.sei-apis.com", "testnet.seiscan.io"),
    evm!("celo", "Celo", 42220, MAIN, "CELO", "0xcebA9300f2b948710d2653dD7B07f33A8B32118C", "USDC", "forno.celo.org", "celoscan.io"),
    evm!("celo-sepolia", "Celo Sepolia", 11142220, TEST, "CELO", "0x01C5C0122039549AD1493B8220cABEdD739BC44E", "USDC", "forno.celo-sepolia.celo-testnet.org", "celo-sepolia.blockscout.com"),
    evm!("xdc", "XDC", 50, MAIN, "XDC", "0xfA2958CB79b0491CC627c1557F441eF849Ca8eb1", "USDC", "rpc.xdcrpc.com", "xdcscan.com"),
    evm!("xdc-apothem", "XDC Apothem", 51, TEST, "XDC", "0xb5AB69F7bBada22B28e79C8FFAECe55eF1c771D4", "USDC", "erpc.apothem.network", "testnet.xdcscan.com"),
    Network {
        name: "solana", title: "Solana", id: "solana:5eykt4UsFv8P8NJdTREpY1vzqKqZKvdp", testnet: MAIN, coin: "SOL",
        usdc: "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v",
        public_rpc: "https://api.mainnet-beta.solana.com", explorer: "https://explorer.solana.com", evm: None,
    },
    Network {
        name: "solana-devnet", title: "Solana devnet", id: "solana:EtWTRABZaYq6iMfeYKouRu166VU2xqa1", testnet: TEST, coin: "SOL",
        usdc: "4zMMC9srt5Ri5X14GAgXhaHii3GnPAEERYPJgZJDncDU",
        public_rpc: "https://api.devnet.solana.com", explorer: "https://explorer.solana.com", evm: None,
    },
];

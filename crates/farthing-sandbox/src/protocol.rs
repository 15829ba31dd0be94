//! The payment protocols, and the route of each protocol and behaviour.

use crate::Chain;

/// A payment protocol that the sandbox's sellers accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    /// x402 version 2, scheme `exact`.
    X402V2,
    /// x402 version 1, scheme `exact`.
    X402V1,
    /// x402 `exact` through Permit2, with gas sponsoring.
    Permit2,
    /// x402 `upto`, with gas sponsoring. `?usd=` is the ceiling (0.05), and `?charge=` the settled amount (0.001).
    Upto,
    /// The Machine Payments Protocol, intent `charge`.
    Mpp,
    /// An MCP tool sold by x402 version 2.
    McpX402,
    /// An MCP tool sold by MPP.
    McpMpp,
}

/// The route of a weather seller with one protocol, one chain and one behaviour.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SellerRoute {
    /// The URL, without a query. It accepts the parameters `usd`, `timeout` and `city`.
    pub url: String,
    /// The tool to call, where the URL is an MCP server's.
    pub tool: Option<String>,
}

impl Protocol {
    /// Every protocol.
    pub const ALL: [Protocol; 7] = [
        Protocol::X402V2,
        Protocol::X402V1,
        Protocol::Permit2,
        Protocol::Upto,
        Protocol::Mpp,
        Protocol::McpX402,
        Protocol::McpMpp,
    ];

    /// The chains that support this protocol.
    pub fn chains(self) -> &'static [Chain] {
        match self {
            Protocol::Permit2 | Protocol::Upto => &[Chain::Evm],
            _ => &Chain::ALL,
        }
    }

    pub(crate) fn route_path(self, chain: Chain, behaviour: &str) -> String {
        let slug = match self {
            Protocol::X402V2 => "x402",
            Protocol::X402V1 => "x402-v1",
            Protocol::Permit2 => "permit2",
            Protocol::Upto => "upto",
            Protocol::Mpp => "mpp",
            Protocol::McpX402 => "mcp-x402",
            Protocol::McpMpp => "mcp-mpp",
        };
        format!("/stall/{slug}/{}/{behaviour}", chain.slug())
    }

    pub(crate) fn tool_name(self) -> Option<&'static str> {
        matches!(self, Protocol::McpX402 | Protocol::McpMpp).then_some("weather")
    }
}

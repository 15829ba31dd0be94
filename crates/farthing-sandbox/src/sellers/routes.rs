//! Every behaviour in every protocol on every chain, and a paid MCP server.

use super::{faulty, honest, responses};
use crate::facilitator::PaymentKind;
use crate::selling::{Seller, SellerRegistry, Transport};
use crate::{Chain, Protocol};

pub fn register_routes(registry: &mut SellerRegistry) {
    for protocol in Protocol::ALL {
        for &chain in protocol.chains() {
            register_protocol_routes(registry, protocol, chain);
        }
    }
    let tool = |kind, name, description| {
        Seller::new(
            responses::build_weather_terms(&Chain::ALL, name, description).with_kind(kind),
            honest::sell_weather,
        )
    };
    for (path, transport) in [("/mcp", Transport::Json), ("/mcp/sse", Transport::Events)] {
        let tools = vec![
            ("weather", tool(PaymentKind::Exact, "Weather tool", "The weather, as an MCP tool sold by x402")),
            ("weather_mpp", tool(PaymentKind::Mpp, "Weather tool by MPP", "The weather, as an MCP tool sold by MPP")),
        ];
        registry.add_listed_mcp_route(path, transport, tools);
    }
}

/// These routes serve table-driven tests. They are unlisted, because they are numerous and nearly identical.
fn register_protocol_routes(registry: &mut SellerRegistry, protocol: Protocol, chain: Chain) {
    let kind = match protocol {
        Protocol::X402V2 | Protocol::McpX402 => PaymentKind::Exact,
        Protocol::X402V1 => PaymentKind::ExactV1,
        Protocol::Permit2 => PaymentKind::Permit2,
        Protocol::Upto => PaymentKind::Upto,
        Protocol::Mpp | Protocol::McpMpp => PaymentKind::Mpp,
    };
    let honest =
        ("honest", Seller::new(responses::build_default_terms(&[chain]).with_kind(kind), honest::sell_weather));
    for (behaviour, seller) in faulty::build_sellers(kind, chain).into_iter().chain([honest]) {
        let path = protocol.route_path(chain, behaviour);
        match protocol.tool_name() {
            Some(tool) => registry.add_mcp_route(&path, Transport::Json, vec![(tool, seller)]),
            None => registry.add_route(None, &path, seller),
        }
    }
}

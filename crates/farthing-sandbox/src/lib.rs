//! Embedded EVM and Solana chains with x402 and MPP sellers, for trying and testing wallets offline.
//!
//! A [`Sandbox`] emulates Base Sepolia and Solana devnet. The tokens are real programs on real virtual machines, so a
//! payment settles here only if it would settle there. A wallet connects over HTTP and JSON-RPC, as to any network, and
//! shares no code with the sandbox, which makes the sandbox an independent test oracle.
//!
//! Each module uses only those above it:
//!
//! | Module | Responsibility |
//! |---|---|
//! | `chains` | executes transactions, and tracks time and history |
//! | `rpc` | serves the chains over JSON-RPC, with fault injection |
//! | `facilitator` | verifies and settles payments |
//! | `selling` | the steps of a sale: challenge, verify, settle, receipt; by x402 or MPP, over HTTP or MCP |
//! | `sellers` | the endpoints of correct and faulty sellers |

mod chain;
mod chains;
mod facilitator;
mod protocol;
mod rpc;
mod sandbox;
mod sellers;
mod selling;
mod server;
mod usd;

pub use chain::Chain;
pub use protocol::{Protocol, SellerRoute};
pub use rpc::RpcFault;
pub use sandbox::Sandbox;
pub use selling::RecordedRequest;

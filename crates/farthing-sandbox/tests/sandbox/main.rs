//! Black-box tests of the sandbox over HTTP and JSON-RPC, with real signatures.

mod authentication;
mod buyer;
mod evm;
mod nodes;
mod permit2;
mod routes;
mod sellers;
mod solana;

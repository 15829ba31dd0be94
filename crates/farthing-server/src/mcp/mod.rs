//! The MCP server, over standard I/O and over HTTP.

mod arguments;
mod calls;
mod deliveries;
pub mod http;
mod server;
mod stdio;
mod tools;

pub use self::server::Server;
pub use self::stdio::serve_stdio;

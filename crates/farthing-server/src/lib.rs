//! Thin edges over the wallet: `mcp`, `console` and `oauth`, which only `app` joins. They hold no SQL and sign nothing.

mod api_error;
pub mod app;
mod console;
pub mod export;
mod health_check;
mod lazy_console;
pub mod links;
mod mcp;
mod metrics;
mod oauth;
mod port;
mod probes;
mod redirect_server;
mod services;
mod state;
mod throttle;
pub mod urls;

pub use lazy_console::LazyConsole;
pub use services::{Services, get_account_auth};

//! Shared test helpers. Most tests begin with [`Fixture::funded`] and end with [`Fixture::settle_and_verify`].

mod browser;
mod farthing;
mod fixture;
mod mcp;
mod mock_seller;
mod rpc_proxy;

use std::time::Duration;

use serde_json::Value;

pub use self::browser::{Browser, Page};
pub use self::farthing::Farthing;
pub use self::fixture::{Fixture, PRICE};
pub use self::mcp::McpClient;
pub use self::mock_seller::{MockSeller, create_http_client, forward_request};
pub use self::rpc_proxy::{RpcAction, call_node, intercept_rpc};

/// Turns a hang into a failure. No test depends on the value.
const TIMEOUT: Duration = Duration::from_secs(90);

async fn with_timeout<T>(description: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(TIMEOUT, future).await.unwrap_or_else(|_| panic!("timed out waiting for {description}"))
}

/// Polls `condition` until it returns true.
pub async fn wait_until(description: &str, mut condition: impl AsyncFnMut() -> bool) {
    with_timeout(description, async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

/// Asserts that `actual` has every field of `expected`, at any depth. It may have others.
#[track_caller]
pub fn assert_json_includes(actual: &Value, expected: Value) {
    fn contains(actual: Option<&Value>, expected: &Value) -> bool {
        match (actual, expected) {
            (Some(actual), Value::Object(fields)) => {
                fields.iter().all(|(name, field)| contains(actual.get(name), field))
            }
            _ => actual == Some(expected),
        }
    }
    assert!(contains(Some(actual), &expected), "expected {expected}\nin {actual:#}");
}

#[track_caller]
pub fn as_str(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("expected a string, found {value}"))
}

#[track_caller]
pub fn as_array(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("expected an array, found {value}"))
}

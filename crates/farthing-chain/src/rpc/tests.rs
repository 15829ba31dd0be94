//! These tests pause the clock, so durations are exact.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::mock::{build_error_response, build_rate_limit_response, build_result_response, create_mock_rpc};
use super::rate_limiter::PUBLIC_INTERVAL;
use crate::Error;

#[tokio::test(start_paused = true)]
async fn throttled_calls_respect_the_rate_limit_and_do_not_block_payments() {
    let (rpc, calls) = create_mock_rpc(PUBLIC_INTERVAL, |_, _, _| build_result_response(1));
    let backlog = join_all((0..100).map(|_| rpc.call_throttled::<u8>("getTransaction", json!([]))));
    let payment = async {
        sleep(Duration::from_secs(1)).await;
        let started_at = Instant::now();
        rpc.call::<u8>("getLatestBlockhash", json!([])).await.unwrap();
        started_at.elapsed()
    };
    assert_eq!(tokio::join!(backlog, payment).1, Duration::ZERO);
    let times = calls.take("getTransaction");
    assert_eq!(times.len(), 100);
    assert!(times.windows(40).all(|run| run[39] - run[0] > Duration::from_secs(10)));
}

#[tokio::test(start_paused = true)]
async fn short_retry_after_delays_the_retry() {
    let (rpc, calls) = create_mock_rpc(Duration::ZERO, |_, _, before| {
        if before == 0 { build_rate_limit_response(10) } else { build_result_response(1) }
    });
    assert_eq!(rpc.call("getSlot", json!([])).await, Ok(1));
    let times = calls.take("getSlot");
    assert_eq!(times[1] - times[0], Duration::from_secs(10));
}

#[tokio::test(start_paused = true)]
async fn long_retry_after_fails_calls_without_sending_them() {
    let (rpc, calls) = create_mock_rpc(Duration::ZERO, |_, _, before| {
        if before == 0 { build_rate_limit_response(u64::MAX) } else { build_result_response(1) }
    });
    assert_eq!(rpc.call::<u8>("getSlot", json!([])).await, Err(Error::RateLimited));
    assert_eq!(rpc.call_throttled::<u8>("getSlot", json!([])).await, Err(Error::RateLimited));
    assert_eq!(calls.count(), 1);
    sleep(Duration::from_secs(60)).await;
    assert_eq!(rpc.call("getSlot", json!([])).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn only_transient_errors_are_retried() {
    let cases = [
        ("over rate limit", true),
        ("request limit reached", true),
        ("credits limited to 6000/sec", true),
        ("requested data not available", true),
        ("Minimum context slot has not been reached", true),
        ("eth_getLogs is limited to a 500 range", false),
        ("execution reverted", false),
    ];
    for (message, is_retried) in cases {
        let (rpc, _) = create_mock_rpc(Duration::ZERO, move |_, _, before| {
            if before == 0 { build_error_response(message) } else { build_result_response(1) }
        });
        assert_eq!(rpc.call::<u8>("any", json!([])).await.is_ok(), is_retried, "{message}");
    }
}

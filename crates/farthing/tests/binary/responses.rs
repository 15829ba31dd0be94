//! Paid responses are stored, and can be read again without paying.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::{Fixture, PRICE, as_array, as_str, assert_json_includes};

#[tokio::test]
async fn large_response_is_paginated_without_loss() {
    let fixture = Fixture::funded().await;
    let first = fixture.farthing.mcp().await.pay(&fixture.sandbox.url("/evm/large?bytes=300000"), None).await;
    let id = as_str(&first["payment_id"]);

    let mcp = fixture.farthing.mcp().await;
    let mut pages = vec![first.clone()];
    while let Some(offset) = pages.last().unwrap()["next_offset"].as_u64() {
        pages.push(mcp.call("get_payment", json!({ "payment_id": id, "offset": offset })).await);
    }
    let pages: Vec<&str> = pages.iter().map(|page| as_str(&page["result"])).collect();
    assert!(pages.iter().all(|page| page.len() <= 24_000));
    assert_eq!(pages.concat().len(), 300_000);
    assert!(pages.concat() == fixture.farthing.run(&["show", id]).await.stdout);

    let past_end = mcp.call("get_payment", json!({ "payment_id": id, "offset": 300_001 })).await;
    assert_json_includes(&past_end, json!({ "reason": "invalid_argument" }));
    fixture.settle_and_verify([PRICE, 0]).await;
}

#[tokio::test]
async fn image_is_returned_as_content_and_saved_as_a_file() {
    let fixture = Fixture::funded().await;
    let mcp = fixture.farthing.mcp().await;
    let call = mcp.start_call("pay_and_call", json!({ "resource_url": fixture.sandbox.url("/evm/image") })).await;
    let result = mcp.read_result(call).await;
    let image = as_array(&result["content"]).iter().find(|block| block["type"] == "image").unwrap();
    let bytes = BASE64_STANDARD.decode(as_str(&image["data"])).unwrap();
    assert!(image["mimeType"] == "image/png" && bytes.starts_with(b"\x89PNG"));

    let (id, file) = (as_str(&result["structuredContent"]["payment_id"]), fixture.farthing.home().join("coin.png"));
    fixture.farthing.run(&["show", id, "-o", file.to_str().unwrap()]).await.assert_exit(0, "");
    assert_eq!(std::fs::read(file).unwrap(), bytes);
}

#[tokio::test]
async fn unwritable_output_file_is_detected_before_paying() {
    let fixture = Fixture::funded().await;
    let run = fixture.farthing.run(&["pay", &fixture.sandbox.url("/evm/image"), "-o", "missing/coin.png"]).await;
    run.assert_exit(1, "cannot write");
    assert_eq!(fixture.list_paid_requests(), []);
}

#[tokio::test]
async fn response_over_the_size_limit_is_undelivered() {
    let fixture = Fixture::funded().await;
    let url = fixture.sandbox.url(&format!("/evm/large?bytes={}", (32 << 20) + 1));
    assert_json_includes(
        &fixture.farthing.json(&["pay", &url]).await,
        json!({ "outcome": "undelivered", "paid": true }),
    );
    fixture.settle_and_verify([PRICE, 0]).await;
}

#[tokio::test]
async fn a_pruned_purchase_has_no_result_and_its_key_never_pays_again() {
    let fixture = Fixture::funded().await;
    let pay =
        async || fixture.farthing.json(&["pay", &fixture.sandbox.url("/sol/weather"), "--request-key", "k"]).await;
    let purchase = pay().await;
    assert_json_includes(&fixture.farthing.json(&["prune", "--older-than", "1h"]).await, json!({ "answers": 0 }));
    assert_json_includes(&pay().await, json!({ "result": purchase["result"] }));

    assert_json_includes(&fixture.farthing.json(&["prune", "--older-than", "0s"]).await, json!({ "answers": 1 }));
    let pruned = pay().await;
    assert_json_includes(&pruned, json!({ "paid": true, "replayed": true, "payment_id": purchase["payment_id"] }));
    assert_eq!(pruned.get("result"), None);
    fixture.settle_and_verify([0, PRICE]).await;
}

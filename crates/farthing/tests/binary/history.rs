//! Payment history queries.

use serde_json::json;

use crate::support::{Fixture, as_array, as_str, assert_json_includes};

#[tokio::test]
async fn history_tool_paginates_the_entries_that_the_command_lists() {
    let fixture = Fixture::funded().await;
    let mcp = fixture.farthing.mcp().await;
    for (path, key) in [("/evm/weather", "a"), ("/sol/weather", "b"), ("/evm/report", "c")] {
        mcp.pay(&fixture.sandbox.url(path), Some(key)).await;
    }
    let keys = |payments: &[_]| {
        payments.iter().map(|entry: &serde_json::Value| as_str(&entry["request_key"])).collect::<String>()
    };
    assert_eq!(keys(&fixture.list_payments().await), "cba");

    let first = mcp.call("get_transaction_history", json!({ "limit": 2 })).await;
    let last = mcp.call("get_transaction_history", json!({ "limit": 2, "cursor": first["next_cursor"] })).await;
    assert_eq!([&first, &last].map(|page| keys(as_array(&page["payments"]))), ["cb", "a"]);
    assert_eq!(last.get("next_cursor"), None);

    let filters =
        [("--state", "awaiting_approval", "c"), ("--since", "2001-01-01", "cba"), ("--until", "2001-01-01", "")];
    for (flag, value, expected) in filters {
        assert_eq!(
            keys(as_array(&fixture.farthing.json(&["history", flag, value]).await["payments"])),
            expected,
            "{flag}"
        );
    }
    assert_json_includes(
        &mcp.call("get_payment", json!({ "payment_id": "pay_0" })).await,
        json!({ "reason": "not_found" }),
    );
}

#[tokio::test]
async fn csv_has_a_row_for_each_entry_and_no_formula() {
    let fixture = Fixture::funded().await;
    let purchase = fixture.farthing.json(&["pay", &fixture.sandbox.url("/evm/weather"), "--request-key", "=1+1"]).await;
    let csv = fixture.farthing.run(&["history", "--csv"]).await.stdout;
    let [header, row] = csv.lines().collect::<Vec<_>>()[..] else { panic!("expected two lines: {csv}") };
    let cells = header.split(',').zip(row.split(',')).collect();
    assert_json_includes(
        &cells,
        json!({ "id": purchase["payment_id"], "amount_usd": "0.001", "request_key": "'=1+1" }),
    );
}

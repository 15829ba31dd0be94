//! Paid responses survive ledger write failures. Free and pruned responses release their disk space.

use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::stream;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{Fixture, MockSeller, PRICE, as_str, assert_json_includes, forward_request, wait_until};

const MIB: usize = 1 << 20;
/// Every write of a response fails while the table `outage` has a row.
const START_OUTAGE: &str = "CREATE TABLE outage AS SELECT 1;
                  CREATE TRIGGER fail BEFORE INSERT ON answers WHEN EXISTS (SELECT 1 FROM outage)
                  BEGIN SELECT abs(-9223372036854775807 - 1); END";

fn open_ledger(fixture: &Fixture) -> rusqlite::Connection {
    rusqlite::Connection::open(fixture.farthing.home().join("ledger.db")).unwrap()
}

fn count_rows(fixture: &Fixture, table: &str) -> i64 {
    open_ledger(fixture).query_row(&format!("SELECT COUNT(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn multipart_response_is_stored_completely_once_the_ledger_is_writable() {
    let fixture = Fixture::funded().await;
    open_ledger(&fixture).execute_batch(START_OUTAGE).unwrap();
    let url = fixture.sandbox.url("/evm/large?bytes=400000");
    let seller = MockSeller::start(move |request, _| forward_request(request, url.clone())).await;
    let mcp = fixture.farthing.with_allowed_host(&seller.host).with("FARTHING_WAIT_SECONDS", "3").mcp().await;

    let from_memory = mcp.pay(&seller.url(), Some("k")).await;
    assert!(as_str(&from_memory["message"]).contains("keep this copy"), "{from_memory}");
    let id = as_str(&from_memory["payment_id"]);
    let last_page = mcp.call("get_payment", json!({ "payment_id": id, "offset": 390_000 })).await;
    assert_json_includes(&mcp.pay(&seller.url(), Some("k")).await, json!({ "outcome": "ok", "total_bytes": 400_000 }));

    open_ledger(&fixture).execute_batch("DELETE FROM outage").unwrap();
    wait_until("the response to be stored", async || count_rows(&fixture, "answers") == 1).await;
    let stored = fixture.farthing.run(&["show", id]).await.stdout;
    assert_eq!((stored.len(), &stored[390_000..]), (400_000, as_str(&last_page["result"])));
    assert_eq!(seller.list_request_headers().len(), 2);
    fixture.settle_and_verify([PRICE, 0]).await;
}

#[tokio::test]
async fn free_responses_are_evicted_oldest_first_and_one_that_is_too_large_leaves_nothing() {
    let fixture = Fixture::new().await;
    let seller = MockSeller::start(async |_, index| {
        let chunks = (0..if index == 0 { 33 } else { 30 }).map(|_| Ok::<_, std::io::Error>(vec![b'x'; MIB]));
        Body::from_stream(stream::iter(chunks)).into_response()
    });
    let seller = seller.await;
    let mcp = fixture.farthing.with_allowed_host(&seller.host).mcp().await;
    assert_json_includes(&mcp.pay(&seller.url(), None).await, json!({ "reason": "too_large" }));
    wait_until("the parts to be deleted", async || count_rows(&fixture, "answer_parts") == 0).await;

    let mut ids = Vec::new();
    for _ in 0..9 {
        ids.push(mcp.pay(&seller.url(), None).await["payment_id"].take());
    }
    for (id, expected) in [(&ids[0], "refused"), (&ids[1], "ok"), (&ids[8], "ok")] {
        assert_json_includes(
            &mcp.call("get_payment", json!({ "payment_id": id })).await,
            json!({ "outcome": expected }),
        );
    }
}

#[tokio::test]
async fn prune_returns_disk_space_and_a_pruned_purchase_exits_1() {
    // Ledgers of formats 5 and 6 were created without incremental vacuum.
    for vacuum_mode in ["INCREMENTAL", "NONE"] {
        let fixture = Fixture::funded().await;
        open_ledger(&fixture).execute_batch(&format!("PRAGMA auto_vacuum = {vacuum_mode}; VACUUM")).unwrap();
        let pay = ["pay", &fixture.sandbox.url("/evm/large?bytes=6000000"), "--request-key", "k", "-o", "report.txt"];
        fixture.farthing.run(&pay).await.assert_exit(0, "");
        fixture.farthing.run(&["prune", "--older-than", "0s"]).await.assert_exit(0, "");

        let size = fixture.farthing.home().join("ledger.db").metadata().unwrap().len();
        assert!(size < MIB as u64, "{size} bytes with {vacuum_mode}");
        fixture.farthing.run(&pay).await.assert_exit(1, "Nothing was written to report.txt");
        assert_json_includes(&fixture.farthing.json(&pay).await, json!({ "reason": "pruned", "paid": true }));
        assert_eq!(fixture.get_charged_amounts(), [PRICE, 0]);
    }
}

#[tokio::test]
async fn command_does_not_exit_until_its_paid_response_is_stored() {
    let fixture = Fixture::funded().await;
    open_ledger(&fixture).execute_batch(START_OUTAGE).unwrap();
    let arguments = ["pay", &fixture.sandbox.url("/evm/large?bytes=400000"), "--request-key", "k", "--json"];
    let mut command = fixture.farthing.with("FARTHING_WAIT_SECONDS", "3").command(&arguments).spawn().unwrap();
    let mut stderr = BufReader::new(command.stderr.take().unwrap()).lines();
    while !stderr.next_line().await.unwrap().expect("the command exited").contains("Free some disk space") {}

    open_ledger(&fixture).execute_batch("DELETE FROM outage").unwrap();
    assert!(command.wait_with_output().await.unwrap().status.success());
    let repeat = fixture.farthing.json(&arguments[..4]).await;
    assert_json_includes(&repeat, json!({ "outcome": "ok", "replayed": true, "total_bytes": 400_000 }));
    fixture.settle_and_verify([PRICE, 0]).await;
}

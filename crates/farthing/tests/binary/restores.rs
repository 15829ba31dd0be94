//! A ledger that is restored from a backup, or damaged, neither pays again nor becomes another wallet.

use std::fs;

use farthing_sandbox::Chain;
use serde_json::{Value, json};

use crate::outbox::send;
use crate::support::{Fixture, PRICE, RpcAction, as_str, assert_json_includes, intercept_rpc};

/// Approves `approval_request`, restores the earlier ledger, and returns the result of approving again.
async fn approve_across_restore(fixture: &Fixture, approval_request: &Value) -> Value {
    let (ledger, approve) =
        (fixture.farthing.home().join("ledger.db"), ["approve", as_str(&approval_request["payment_id"]), "--yes"]);
    let backup = fs::read(&ledger).unwrap();
    let first = fixture.farthing.json(&approve).await;
    assert_json_includes(&first, json!({ "outcome": "ok", "paid": true }));
    fs::write(&ledger, backup).unwrap();

    let second = fixture.farthing.json(&approve).await;
    let transaction = &first["payment"]["transaction"];
    assert_json_includes(&second, json!({ "paid": true, "payment": { "verified": true, "transaction": transaction } }));
    second
}

#[tokio::test]
async fn approving_a_transfer_again_after_a_restore_finds_the_first_on_chain() {
    let fixture = Fixture::funded().await;
    for chain in Chain::ALL {
        fixture.sandbox.fund_gas(chain, fixture.address(chain)).unwrap();
        let approval_request = send(&fixture.farthing, chain, "0.001", chain.slug()).await;
        assert_json_includes(&approve_across_restore(&fixture, &approval_request).await, json!({ "outcome": "ok" }));
    }
    fixture.settle_and_verify([PRICE; 2]).await;
}

#[tokio::test]
async fn approving_a_purchase_again_after_a_restore_finds_the_first_on_chain() {
    let fixture = Fixture::funded().await;
    for chain in Chain::ALL {
        let approval_request = fixture.farthing.json(&["pay", &fixture.url(chain, "/{chain}/report")]).await;
        assert_json_includes(
            &approve_across_restore(&fixture, &approval_request).await,
            json!({ "outcome": "undelivered" }),
        );
    }
    assert_eq!(fixture.list_paid_requests().len(), 2);
    fixture.settle_and_verify([250 * PRICE; 2]).await;
}

#[tokio::test]
async fn an_empty_ledger_beside_a_master_key_is_refused_with_its_log_intact() {
    let fixture = Fixture::funded().await;
    let (ledger, log) = (fixture.farthing.home().join("ledger.db"), fixture.farthing.home().join("ledger.db-wal"));
    fs::write(&ledger, "").unwrap();
    fs::write(&log, "frames").unwrap();
    fixture.farthing.run(&["status"]).await.assert_exit(1, "empty or incomplete");
    assert_eq!(fs::read(&log).unwrap(), b"frames");

    // Simulates a copy of a ledger whose tables were all still in the write-ahead log.
    fs::remove_file(log).unwrap();
    rusqlite::Connection::open(&ledger).unwrap().execute_batch("PRAGMA journal_mode = WAL").unwrap();
    fixture.farthing.run(&["status"]).await.assert_exit(1, "empty or incomplete");
}

#[tokio::test]
async fn a_copy_of_a_running_wallet_without_its_log_has_the_same_addresses() {
    let fixture = Fixture::new().await;
    let running = fixture.farthing.mcp().await;
    let copy = tempfile::tempdir().unwrap();
    for name in ["ledger.db", "master.key"] {
        fs::copy(fixture.farthing.home().join(name), copy.path().join(name)).unwrap();
    }
    let status = fixture.farthing.with("FARTHING_HOME", copy.path().to_str().unwrap()).json(&["status"]).await;
    assert_eq!(status["networks"], running.call("wallet_status", json!({})).await["networks"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_server_whose_ledger_or_log_was_deleted_signs_nothing() {
    for name in ["ledger.db", "ledger.db-wal"] {
        let fixture = Fixture::funded().await;
        let mcp = fixture.farthing.mcp().await;
        fs::remove_file(fixture.farthing.home().join(name)).unwrap();
        let stopped = mcp.pay(&fixture.sandbox.url("/evm/weather"), None).await;
        assert!(as_str(&stopped["message"]).contains("deleted or replaced"), "{stopped}");
        assert_eq!(fixture.list_paid_requests(), []);
    }
}

#[tokio::test]
async fn doctor_fails_on_a_corrupted_page_that_no_command_reads() {
    let fixture = Fixture::funded().await;
    let file = fixture.farthing.home().join("ledger.db");
    let sql = "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'intents'";
    let offset: u32 = rusqlite::Connection::open(&file).unwrap().query_row(sql, [], |row| row.get(0)).unwrap();
    let mut bytes = fs::read(&file).unwrap();
    bytes[offset as usize..][..16].fill(0xff);
    fs::write(&file, bytes).unwrap();

    let run = fixture.farthing.run(&["doctor"]).await;
    assert!(run.code == Some(1) && run.stdout.contains("the ledger is damaged"), "{run:?}");
}

#[tokio::test]
async fn lapsed_request_keeps_its_id_while_the_search_for_an_earlier_payment_fails() {
    let fixture = Fixture::funded().await;
    let ledger = fixture.farthing.home().join("ledger.db");
    for (chain, lookup_method) in [(Chain::Evm, "eth_call"), (Chain::Solana, "getSignaturesForAddress")] {
        fixture.sandbox.fund_gas(chain, fixture.address(chain)).unwrap();
        let approval_request = send(&fixture.farthing, chain, "0.001", chain.slug()).await;
        let backup = fs::read(&ledger).unwrap();
        fixture.farthing.json(&["approve", as_str(&approval_request["payment_id"]), "--yes"]).await;
        fs::write(&ledger, backup).unwrap();
        let expire = "UPDATE payments SET check_at = 0 WHERE state = 'awaiting_approval'";
        rusqlite::Connection::open(&ledger).unwrap().execute(expire, []).unwrap();

        let refuse_lookup = move |method: &str, _: &Value| {
            if method == lookup_method { RpcAction::Reject("unavailable") } else { RpcAction::Forward }
        };
        let without_lookup = intercept_rpc(&fixture, chain, refuse_lookup).await;
        let failed = send(&without_lookup, chain, "0.001", chain.slug()).await;
        assert_json_includes(&failed, json!({ "reason": "unreachable", "payment_id": approval_request["payment_id"] }));
        let recovered = send(&fixture.farthing, chain, "0.001", chain.slug()).await;
        assert_json_includes(&recovered, json!({ "paid": true, "payment_id": approval_request["payment_id"] }));
    }
    fixture.settle_and_verify([PRICE; 2]).await;
}

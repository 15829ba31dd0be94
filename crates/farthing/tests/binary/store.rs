//! An unusable ledger blocks every payment, and is not modified.

use std::fs;

use crate::support::{Fixture, as_str};

async fn assert_refused_unmodified(fixture: &Fixture, expected_text: &str) {
    let file = fixture.farthing.home().join("ledger.db");
    let before = fs::read(&file).unwrap();
    fixture.farthing.run(&["pay", &fixture.sandbox.url("/evm/weather")]).await.assert_exit(1, expected_text);
    assert!(fs::read(&file).unwrap() == before, "the ledger was changed");
    assert_eq!(fixture.sandbox.list_requests(), []);
}

#[tokio::test]
async fn ledger_from_a_newer_version_is_refused_unmodified() {
    let fixture = Fixture::funded().await;
    let ledger = rusqlite::Connection::open(fixture.farthing.home().join("ledger.db")).unwrap();
    ledger.execute("INSERT INTO migrations (step) VALUES (9999)", []).unwrap();
    ledger.close().unwrap();
    assert_refused_unmodified(&fixture, "upgrade farthing").await;
}

#[tokio::test]
async fn running_process_signs_nothing_after_its_ledger_is_migrated() {
    let fixture = Fixture::funded().await;
    let mcp = fixture.farthing.mcp().await;
    let ledger = rusqlite::Connection::open(fixture.farthing.home().join("ledger.db")).unwrap();
    ledger.execute_batch("ALTER TABLE accounts RENAME TO retired_accounts").unwrap();
    let stopped = mcp.pay(&fixture.sandbox.url("/evm/weather"), None).await;
    assert!(as_str(&stopped["message"]).contains("moved to PostgreSQL"), "{stopped}");
    assert_eq!(fixture.list_paid_requests(), []);
}

#[tokio::test]
async fn non_database_file_is_refused_unmodified() {
    let fixture = Fixture::new().await;
    fs::create_dir(fixture.farthing.home()).unwrap();
    fs::write(fixture.farthing.home().join("ledger.db"), "not a database\n".repeat(500)).unwrap();
    assert_refused_unmodified(&fixture, "damaged").await;
}

#[cfg(unix)]
#[tokio::test]
async fn full_disk_prevents_sending_payments() {
    use farthing_sandbox::Chain;
    use serde_json::json;

    use crate::support::{PRICE, assert_json_includes};

    let fixture = Fixture::funded().await;
    // This server keeps SQLite's `-wal` and `-shm` files open, so that the other process reaches the signing step.
    let healthy = fixture.farthing.mcp().await;
    let full = fixture.farthing.with_shell_script("trap '' XFSZ; ulimit -f 0");
    for chain in Chain::ALL {
        let stopped = full.json(&["pay", &fixture.url(chain, "/{chain}/weather"), "--request-key", chain.slug()]).await;
        assert_json_includes(&stopped, json!({ "reason": "store_unavailable", "terms": { "network": chain.caip2() } }));
    }
    assert_eq!(fixture.list_paid_requests(), []);

    for chain in Chain::ALL {
        let purchase = healthy.pay(&fixture.url(chain, "/{chain}/weather"), Some(chain.slug())).await;
        assert_json_includes(&purchase, json!({ "outcome": "ok", "replayed": false }));
    }
    fixture.settle_and_verify([PRICE; 2]).await;
}

//! `doctor` detects misconfiguration, and `--live` costs one purchase.

use farthing_sandbox::Chain;
use serde_json::{Value, json};

use super::User;
use crate::support::{Farthing, Fixture, PRICE, as_array, as_str, assert_json_includes};

fn create_doctor_runner(fixture: &Fixture) -> Farthing {
    User::from_fixture(fixture).farthing.with("FARTHING_DISCOVERY_URLS", &fixture.sandbox.catalogue_url())
}

/// Asserts that exactly `failing` fail, each with a remediation, and checks the exit code. Returns all checks by name.
async fn run_doctor(farthing: &Farthing, flags: &[&str], failing: &[&str]) -> Value {
    let run = farthing.run(&[&["doctor", "--json"], flags].concat()).await;
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    let failed = as_array(&report["checks"]).iter().filter(|check| check["verdict"] == "failed");
    let failed: Vec<_> =
        failed.inspect(|check| assert_ne!(as_str(&check["mend"]), "")).map(|check| &check["name"]).collect();
    assert_eq!(json!(failed), json!(failing), "{report:#}");
    assert_eq!(run.code, Some(i32::from(!failing.is_empty())));
    as_array(&report["checks"]).iter().map(|check| (as_str(&check["name"]), check.clone())).collect()
}

#[tokio::test]
async fn new_wallet_has_warnings_only_for_funds_and_host() {
    let fixture = Fixture::new().await;
    let (ok, warning) = (json!({ "verdict": "ok" }), json!({ "verdict": "warning" }));
    let expected = json!({ "keys": ok, "store": ok, "clock": ok, "catalogue": ok, "funds": warning, "host": warning });
    assert_json_includes(&run_doctor(&create_doctor_runner(&fixture), &[], &[]).await, expected);
    assert!(!create_doctor_runner(&fixture).run(&["doctor"]).await.stdout.contains('\u{1b}'));
}

#[tokio::test]
async fn each_fault_fails_its_own_check() {
    let fixture = Fixture::funded().await;
    let farthing = create_doctor_runner(&fixture);
    let other_chain = format!("base={}", fixture.sandbox.rpc_url(Chain::Evm));
    let checks = run_doctor(&farthing.with("FARTHING_NETWORKS", &other_chain), &[], &["rpc base"]).await;
    assert!(as_str(&checks["rpc base"]["detail"]).contains("another chain"));

    let no_catalogue = farthing.with("FARTHING_DISCOVERY_URLS", &fixture.sandbox.url("/secret-key"));
    assert!(!run_doctor(&no_catalogue, &[], &["catalogue"]).await.to_string().contains("secret-key"));
    run_doctor(&farthing.with("FARTHING_MASTER_KEY", &"ab".repeat(32)), &[], &["keys"]).await;
    run_doctor(&farthing.with("FARTHING_SPEND", "maybe"), &[], &["settings"]).await;
    fixture.sandbox.advance(600);
    run_doctor(&farthing, &[], &["clock"]).await;
    std::fs::write(farthing.home().join("ledger.db"), [7; 4096]).unwrap();
    run_doctor(&farthing, &[], &["store"]).await;
}

#[cfg(unix)]
#[tokio::test]
async fn world_readable_key_and_missing_binary_are_failures() {
    use std::os::unix::fs::PermissionsExt;

    let fixture = Fixture::funded().await;
    let farthing = create_doctor_runner(&fixture);
    User::from_fixture(&fixture)
        .write_file(".cursor/mcp.json", r#"{"mcpServers": {"farthing": {"command": "/gone/farthing"}}}"#);
    run_doctor(&farthing, &[], &["host cursor"]).await;
    farthing.json(&["install", "cursor"]).await;
    assert_eq!(run_doctor(&farthing, &[], &[]).await["host cursor"]["verdict"], "ok");

    std::fs::set_permissions(farthing.home().join("master.key"), std::fs::Permissions::from_mode(0o644)).unwrap();
    run_doctor(&farthing, &[], &["files"]).await;
}

#[tokio::test]
async fn live_check_pays_once_and_leaves_no_pending_state() {
    let fixture = Fixture::funded().await;
    let farthing = create_doctor_runner(&fixture);
    let caps = farthing.json(&["limits"]).await["caps"].take();
    for chain in Chain::ALL {
        let checks = run_doctor(&farthing, &["--live", &fixture.url(chain, "/{chain}/weather")], &[]).await;
        for step in ["live purchase", "live proof", "live repeat", "live refusal"] {
            assert_eq!(checks[step]["verdict"], "ok", "{step}");
        }
    }
    assert_eq!(fixture.list_paid_requests().len(), 2);
    assert!(fixture.list_payments().await.iter().all(|entry| entry["state"] != "awaiting_approval"));
    assert_eq!(farthing.json(&["limits"]).await["caps"], caps);

    let afterwards = farthing.json(&["pay", &fixture.url(Chain::Evm, "/evm/weather")]).await;
    assert_json_includes(&afterwards, json!({ "outcome": "ok", "replayed": false }));
    fixture.settle_and_verify([2 * PRICE, PRICE]).await;
}

#[tokio::test]
async fn live_check_respects_the_owners_limits() {
    let fixture = Fixture::funded().await;
    let farthing = create_doctor_runner(&fixture);
    for (farthing, path, expected_text) in [
        (farthing.without("FARTHING_SPEND"), "/evm/weather", "spend_disabled"),
        (farthing.with("X402_MAX_PER_DAY_ATOMIC", "1"), "/evm/weather", "over_day_cap"),
        (farthing.with("X402_MAX_PER_CALL_ATOMIC", "1000000"), "/evm/report", "over_max_usd"),
        (farthing.clone(), "/free", "no payment"),
    ] {
        let checks = run_doctor(&farthing, &["--live", &fixture.sandbox.url(path)], &["live purchase"]).await;
        assert!(as_str(&checks["live purchase"]["detail"]).contains(expected_text), "{checks}");
    }
    assert!(fixture.list_payments().await.is_empty() && fixture.list_paid_requests().is_empty());
}

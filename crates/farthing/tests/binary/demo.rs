//! `demo` and `mcp --sandbox`, which both use sandbox funds.

use serde_json::json;

use crate::support::{Fixture, McpClient, as_str, assert_json_includes};

#[tokio::test]
async fn demo_ledger_matches_the_chains_and_the_home_directory_is_not_created() {
    let fixture = Fixture::new().await;
    let run = fixture.farthing.with("FARTHING_SPEND", "0").run(&["demo"]).await;
    run.assert_exit(0, "");
    for expected_text in ["not paid again", "over_call_cap", "The ledger agrees with both chains"] {
        assert!(run.stdout.contains(expected_text), "{}", run.stdout);
    }
    assert!(!fixture.farthing.home().exists());
}

#[tokio::test]
async fn instructions_link_to_the_sandbox_sellers() {
    let fixture = Fixture::new().await;
    let mcp = McpClient::start(fixture.farthing.without("FARTHING_SPEND").command(&["mcp", "--sandbox"])).await;
    let mut words = as_str(&mcp.initialize_result["instructions"]).split_whitespace();
    let index = words.find(|word| word.starts_with("http://127.0.0.1:")).unwrap();
    for path in ["evm/weather", "sol/weather"] {
        assert_json_includes(&mcp.pay(&format!("{index}{path}"), None).await, json!({ "outcome": "ok", "paid": true }));
    }
    assert!(!fixture.farthing.home().exists());

    // The home's `config.toml` supplies the loopback settings that are removed from the environment here.
    let home = words.last().unwrap().trim_end_matches(['`', '.']);
    assert!(std::fs::read_to_string(format!("{home}/config.toml")).unwrap().contains("=http://127.0.0.1:"));
    let owner = fixture.farthing.without("FARTHING_NETWORKS").without("FARTHING_ALLOW_HOSTS");
    let purchase = owner.json(&["--home", home, "pay", &format!("{index}evm/weather")]).await;
    assert_json_includes(&purchase, json!({ "outcome": "ok", "paid": true }));
}

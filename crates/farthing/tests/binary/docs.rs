//! The commands in the docs run, and the reference is complete.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use farthing_core::network::NETWORKS;
use farthing_core::{Outcome, Reason};
use farthing_sandbox::Chain;
use farthing_wallet::settings::SETTING_NAMES;
use serde_json::json;

use crate::support::{Fixture, as_array, as_str};

/// How long a server command runs before it is stopped.
const SERVER_STARTUP_TIMEOUT: Duration = Duration::from_secs(3);
/// Each id placeholder in the docs, and the prefix of that id in command output.
const ID_PLACEHOLDERS: [(&str, &str); 3] =
    [("PAYMENT_ID", "pay_"), ("INTENT_ID", "intent_"), ("SESSION_ID", "session ")];

fn get_repository_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read_page(path: impl AsRef<Path>) -> String {
    fs::read_to_string(get_repository_root().join(path)).unwrap()
}

/// The arguments of each `farthing` line in a page's code blocks.
fn extract_commands(page: &str) -> Vec<String> {
    let code: String = page.split("```").skip(1).step_by(2).collect();
    let lines = code.replace("\\\n", " ");
    lines
        .lines()
        .filter_map(|line| line.trim_start_matches(['$', ' ']).strip_prefix("farthing "))
        .map(Into::into)
        .collect()
}

/// Runs a command in the shell, with every URL rewritten to the sandbox's. A server still running has no exit code.
async fn run_in_shell(fixture: &Fixture, arguments: &str) -> (Option<i32>, String) {
    let mut parts = arguments.split("https://");
    let local = parts.next().unwrap().to_owned()
        + &parts
            .map(|rest| fixture.sandbox.url(&rest[rest.find(['/', ' ', '\'', '"']).unwrap_or(rest.len())..]))
            .collect::<String>();
    let farthing =
        fixture.farthing.with("FARTHING_DISCOVERY_URLS", &fixture.sandbox.catalogue_url()).without("FARTHING_SPEND");
    let user_home = fixture.farthing.home().with_file_name("user");
    fs::create_dir_all(&user_home).unwrap();
    let farthing = farthing.with("HOME", &user_home.to_string_lossy()).with("PATH", "/usr/bin:/bin");
    let mut command =
        farthing.with("BROWSER", "true").with_shell_script(&format!("exec \"$0\" {local}\n:")).command(&[]);
    let is_server = ["serve", "console", "install"].iter().any(|name| arguments.starts_with(name));
    let timeout = if is_server { SERVER_STARTUP_TIMEOUT } else { 30 * SERVER_STARTUP_TIMEOUT };
    match tokio::time::timeout(timeout, command.stdin(std::process::Stdio::null()).output()).await {
        Ok(Ok(output)) => {
            (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
        }
        _ if is_server => (None, String::new()),
        _ => panic!("farthing {arguments} timed out"),
    }
}

#[tokio::test]
async fn guide_commands_succeed_in_order() {
    let fixture = Fixture::funded().await;
    fixture.sandbox.fund_gas(Chain::Evm, fixture.address(Chain::Evm)).unwrap();
    let mut latest = ID_PLACEHOLDERS.map(|_| String::new());
    for line in extract_commands(&read_page("docs/guide.md")) {
        let arguments =
            ID_PLACEHOLDERS.iter().zip(&latest).fold(line.clone(), |line, ((name, _), id)| line.replace(name, id));
        let expected = line.split_once("# exits ").map_or(0, |(_, code)| code.parse().unwrap());
        let (code, printed) = run_in_shell(&fixture, &arguments).await;
        assert_eq!(code, Some(expected), "farthing {arguments}\n{printed}");
        for ((_, prefix), id) in ID_PLACEHOLDERS.iter().zip(&mut latest) {
            let mut words = printed.match_indices(prefix).filter_map(|(index, _)| {
                printed[index..].trim_start_matches("session ").split([' ', ',', '\n']).find(|word| word.len() > 1)
            });
            *id = words.find(|word| word.len() >= 36).map_or(id.clone(), Into::into);
        }
    }
    fixture.settle_and_verify([1_763_000, 0]).await;
}

/// Outside the guide, a command may fail on missing preconditions, but never with a usage error or a panic.
#[tokio::test]
async fn other_documented_commands_parse_and_do_not_panic() {
    let fixture = Fixture::funded().await;
    let pages = fs::read_dir(get_repository_root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages
        .filter(|path| path.is_file() && !path.ends_with("guide.md"))
        .chain(["README.md".into(), "SECURITY.md".into()]);
    for arguments in pages.flat_map(|path| extract_commands(&read_page(path))) {
        let (code, printed) = run_in_shell(&fixture, &arguments).await;
        assert!(!matches!(code, Some(2 | 101)), "farthing {arguments}\n{printed}");
    }
}

#[tokio::test]
async fn reference_documents_every_tool_argument_command_setting_and_reason() {
    let (fixture, reference) = (Fixture::new().await, read_page("docs/reference.md"));
    for tool in as_array(&fixture.farthing.mcp().await.request("tools/list", json!({})).await["tools"]) {
        let (schema, name) = (&tool["inputSchema"], as_str(&tool["name"]));
        let is_required =
            |argument: &str| schema["required"].as_array().is_some_and(|required| required.contains(&argument.into()));
        let arguments = schema["properties"].as_object().unwrap().keys();
        let formatted: Vec<String> = arguments
            .map(|argument| format!("{0}`{argument}`{0}", if is_required(argument) { "**" } else { "" }))
            .collect();
        let row = format!("| `{name}` | {} |", formatted.join(", ")).replace("|  |", "| |");
        assert!(reference.contains(&row), "{row}");
    }
    let help = fixture.farthing.run(&["--help"]).await.stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help");
    let codes = Reason::ALL.iter().map(|reason| reason.name()).chain(Outcome::ALL.iter().map(|outcome| outcome.name()));
    for name in commands.chain(codes).chain(SETTING_NAMES.iter().copied()) {
        assert!(reference.contains(&format!("`{name}`")), "{name}");
    }
    let protocols = read_page("docs/protocols.md");
    assert!(NETWORKS.iter().all(|network| protocols.contains(&format!("`{network}`"))));
}

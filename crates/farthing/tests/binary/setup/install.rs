//! `install` changes farthing's entry in a host's file, and nothing else.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use super::{SKILL, User, read_file};
use crate::support::{Fixture, as_array, as_str, assert_json_includes};

const BINARY: &str = env!("CARGO_BIN_EXE_farthing");
const CURSOR: &str = ".cursor/mcp.json";
const CODEX: &str = ".codex/config.toml";
/// Lines that a TOML library would put in another order.
const DOTTED_KEYS: &str = "a.x = 1\nb = 2\na.y = 3\n";

impl User {
    async fn new() -> Self {
        Self::from_fixture(&Fixture::new().await)
    }

    async fn install(&self, arguments: &[&str]) -> Value {
        self.farthing.json(&[&["install"], arguments].concat()).await
    }

    fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&read_file(self.profile.join(name))).unwrap()
    }
}

#[tokio::test]
async fn each_host_gets_its_entry_and_skill_once() {
    let user = User::new().await;
    let desktop = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    let desktop = format!("{desktop}/Claude/claude_desktop_config.json");
    let home = json!({ "FARTHING_HOME": user.farthing.home() });
    let standard_entry = json!({ "mcpServers": { "farthing": { "command": BINARY, "args": ["mcp"], "env": home } } });
    let local = json!({ "mcp": { "farthing": { "type": "local", "command": [BINARY, "mcp"], "environment": home } } });
    for (host, file, skills, expected) in [
        ("claude-code", ".claude.json", Some(".claude"), &standard_entry),
        ("claude-desktop", &desktop, None, &standard_entry),
        ("cursor", CURSOR, Some(".cursor"), &standard_entry),
        ("vscode", ".copilot/mcp-config.json", Some(".copilot"), &standard_entry),
        ("gemini", ".gemini/settings.json", Some(".gemini"), &standard_entry),
        ("windsurf", ".config/devin/mcp_config.json", Some(".config/devin"), &standard_entry),
        ("opencode", ".config/opencode/opencode.json", Some(".config/opencode"), &local),
    ] {
        user.install(&[host]).await;
        assert_json_includes(&user.read_json(file), expected.clone());
        let skill = skills.map(|directory| user.profile.join(directory).join("skills/farthing/SKILL.md"));
        assert!(skill.iter().all(|skill| read_file(skill) == SKILL));

        let again = user.install(&[host]).await;
        assert!(as_array(&again["changes"]).iter().all(|change| change["action"] == "keep"), "{again}");
        user.install(&[host, "--undo"]).await;
        assert!(!read_file(user.profile.join(file)).contains("farthing") && skill.iter().all(|skill| !skill.exists()));
    }
}

#[tokio::test]
async fn an_older_host_gets_the_file_that_it_reads() {
    let user = User::new().await;
    user.write_file(".codeium/windsurf/other", "");
    user.write_file(".config/opencode/opencode.jsonc", "{}");
    for (host, file) in [("windsurf", ".codeium/windsurf/mcp_config.json"), ("opencode", "opencode.jsonc")] {
        assert!(as_str(&user.install(&[host]).await["changes"][0]["file"]).ends_with(file));
    }
}

#[tokio::test]
async fn undo_restores_the_same_bytes() {
    let user = User::new().await;
    let json = "// mine\n{\n\t\"z\": 1.50, /* é */\n\t\"mcpServers\": {\n\t\t\"b\": {\"command\":\"b\"}, // why\n\t},\n\t\"a\": [],\n}";
    let toml = "# mine\nmodel='x'  # é\n\n[mcp_servers.b]\ncommand = \"\"\"\nb\"\"\"\n\n# about z\n[z]\na.x = 1\nb = 2\na.y = 3\n";
    for (host, name, plain) in [("cursor", CURSOR, json), ("codex", CODEX, toml)] {
        let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
        for before in [plain, plain.trim_end(), &windows, &plain.replacen('\n', "\r\n", 2)] {
            let file = user.write_file(name, before);
            user.install(&[host]).await;
            let installed = read_file(&file);
            assert!(installed.contains(BINARY), "{installed}");
            assert!(before != windows || !installed.replace("\r\n", "").contains('\n'), "{installed:?}");
            user.install(&[host, "--undo"]).await;
            assert_eq!(read_file(&file), before, "from {installed}");
        }
    }
}

#[tokio::test]
async fn empty_config_file_is_initialized() {
    let user = User::new().await;
    for empty in ["", "\n", "\u{feff}", "{}", r#"{"mcpServers": null}"#] {
        let file = user.write_file(CURSOR, empty);
        user.install(&["cursor"]).await;
        let config: Value = serde_json::from_str(read_file(file).trim_start_matches('\u{feff}')).unwrap();
        assert_eq!(config["mcpServers"]["farthing"]["command"], BINARY);
    }
}

#[tokio::test]
async fn an_entry_keeps_its_own_settings_and_gains_no_secret() {
    let mut user = User::new().await;
    let secret = "ab".repeat(32);
    user.farthing = user.farthing.with("AGENT_PRIVATE_KEY", &secret);
    let own = json!({ "timeout": 9, "env": { "SOLANA_PRIVATE_KEY": "its own" } });
    user.write_file(CURSOR, json!({ "mcpServers": { "farthing": own } }).to_string());

    let run = user.farthing.run(&["install", "cursor", "--no-open"]).await;
    run.assert_exit(0, "AGENT_PRIVATE_KEY");
    let entry = &user.read_json(CURSOR)["mcpServers"]["farthing"];
    assert_json_includes(entry, own);
    assert_json_includes(entry, json!({ "command": BINARY, "env": { "FARTHING_HOME": user.farthing.home() } }));
    assert!(!format!("{entry}{run:?}").contains(&secret));
    user.farthing.run(&["install", "cursor", "--undo"]).await.assert_exit(1, "perhaps the only copy");

    let file = user.write_file(
        CODEX,
        format!("{DOTTED_KEYS}[mcp_servers.farthing]\nenv = {{ A = '1' }}\ncommand = 'old' # mine\n"),
    );
    user.install(&["codex"]).await;
    assert!(
        [DOTTED_KEYS, &format!("{BINARY}\" # mine"), "A = '1'", "FARTHING_HOME"]
            .iter()
            .all(|part| read_file(&file).contains(part))
    );
}

#[tokio::test]
async fn default_home_is_omitted_from_the_entry() {
    let mut user = User::new().await;
    user.farthing = user.farthing.with("FARTHING_HOME", "relative");
    user.install(&["cursor"]).await;
    assert!(as_str(&user.read_json(CURSOR)["mcpServers"]["farthing"]["env"]["FARTHING_HOME"]).starts_with('/'));

    let mut command = user.farthing.command(&["install", "gemini", "--json"]);
    assert!(command.env_remove("FARTHING_HOME").output().await.unwrap().status.success());
    assert_eq!(
        user.read_json(".gemini/settings.json")["mcpServers"]["farthing"],
        json!({ "command": BINARY, "args": ["mcp"] })
    );
}

#[cfg(feature = "sandbox")]
#[tokio::test]
async fn one_entry_switches_between_sandbox_and_real_networks() {
    let user = User::new().await;
    for (flags, arguments) in
        [(&["cursor", "--sandbox"][..], json!(["mcp", "--sandbox"])), (&["cursor"], json!(["mcp"]))]
    {
        user.install(flags).await;
        assert_eq!(user.read_json(CURSOR)["mcpServers"]["farthing"]["args"], arguments);
    }
}

#[tokio::test]
async fn invalid_config_file_is_not_modified() {
    let user = User::new().await;
    for (host, name, content, expected_text) in [
        ("cursor", CURSOR, &b"{\"a\": 1 \"b\": 2}"[..], "not JSON"),
        ("cursor", CURSOR, b"[]", "not a JSON object"),
        ("cursor", CURSOR, b"{\"mcpServers\": []}", "`mcpServers` is not an object"),
        ("cursor", CURSOR, b"{\"mcpServers\": {\"farthing\": {\"url\": \"x\"}}}", "remote server"),
        ("cursor", CURSOR, b"\xff\xfe{\0}\0", "not UTF-8"),
        ("codex", CODEX, b"\nkey = hunter2", "not TOML (line 2"),
        ("cursor", CURSOR, "{\n  “key”: “hunter2”\n}".as_bytes(), "line 2 has a curly quote"),
        ("cursor", CURSOR, "{\n\u{a0} \"key\": \"hunter2\"\n}".as_bytes(), "line 2 has a no-break space"),
        ("cursor", CURSOR, b"```json\n{}\n```", "line 1 is a Markdown code fence"),
        ("codex", CODEX, "key\u{a0}= 'hunter2'".as_bytes(), "line 1 has a no-break space"),
        ("codex", CODEX, b"mcp_servers = 1", "`mcp_servers` is not a table"),
    ] {
        let file = user.write_file(name, content);
        let run = user.farthing.run(&["install", host, "--no-open"]).await;
        run.assert_exit(1, expected_text);
        assert!(!run.stderr.contains("hunter2"));
        assert_eq!(fs::read(&file).unwrap(), content);
        assert_eq!(fs::read_dir(file.parent().unwrap()).unwrap().count(), 1);
    }
}

#[tokio::test]
async fn a_dry_run_writes_nothing() {
    let user = User::new().await;
    let plan = user.install(&["codex", "--dry-run"]).await;
    assert!(plan["changes"][0]["action"] == "create" && as_str(&plan["entry"]).contains("[mcp_servers.farthing]"));
    assert!(!user.profile.exists() && !user.farthing.home().exists());
}

#[tokio::test]
async fn symlink_and_the_mode_of_its_target_are_preserved() {
    let user = User::new().await;
    let (real, link) = (user.write_file("dotfiles/claude.json", "{}"), user.profile.join(".claude.json"));
    symlink("dotfiles/claude.json", &link).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o440)).unwrap();
    user.farthing.run(&["install", "claude-code", "--no-open"]).await.assert_exit(1, "read-only");

    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    user.install(&["claude-code"]).await;
    assert!(link.is_symlink() && read_file(&real).contains(BINARY));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

//! `install`, `doctor` and `completions`, for a user whose whole profile is a temporary directory.

mod doctor;
// Windows locates the profile by a system call, which a test cannot override.
#[cfg(unix)]
mod install;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Farthing, Fixture, as_array, as_str};

const SKILL: &str = include_str!("../../../SKILL.md");

struct User {
    farthing: Farthing,
    profile: PathBuf,
}

impl User {
    fn from_fixture(fixture: &Fixture) -> Self {
        let profile = fixture.farthing.home().with_file_name("profile");
        Self { farthing: fixture.farthing.with("HOME", profile.to_str().unwrap()), profile }
    }

    fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let file = self.profile.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        file
    }
}

fn read_file(file: impl AsRef<Path>) -> String {
    fs::read_to_string(file).unwrap()
}

#[tokio::test]
async fn completions_work_for_every_shell_without_creating_a_wallet() {
    let Fixture { farthing, .. } = Fixture::new().await;
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(farthing.run(&["completions", shell]).await.stdout.contains("request-key"), "{shell}");
    }
    assert!(!farthing.home().exists());
}

#[tokio::test]
async fn skill_documents_every_tool() {
    let fixture = Fixture::new().await;
    let tools = fixture.farthing.mcp().await.request("tools/list", serde_json::json!({})).await;
    for tool in as_array(&tools["tools"]) {
        assert!(SKILL.contains(&format!("`{}`", as_str(&tool["name"]))), "{}", tool["name"]);
    }
}

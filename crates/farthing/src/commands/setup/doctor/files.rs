//! Checks whether other local users can access the wallet's files.

use farthing_wallet::Home;

use super::check::Check;

const NAME: &str = "files";

/// Looks at the home directory and the files in it that hold secrets. It changes nothing.
#[cfg(unix)]
pub fn check_file_modes(home: &Home) -> Check {
    use std::os::unix::fs::PermissionsExt;
    use std::path::Path;

    use farthing_wallet::home::{CONFIG_FILE, KEY_FILE, LEDGER_FILE};

    let is_shared = |path: &Path| path.metadata().is_ok_and(|found| found.permissions().mode() & 0o077 != 0);
    let filter_shared = |names: &[&str]| -> Vec<_> {
        names.iter().map(|name| home.file(name)).filter(|file| is_shared(file)).collect()
    };
    let chmod = |paths: &[&Path]| {
        let quoted = paths.iter().map(|path| format!(" '{}'", path.display().to_string().replace('\'', r"'\''")));
        format!("Run: chmod go-rwx{}", quoted.collect::<String>())
    };
    let secrets = filter_shared(&[KEY_FILE, LEDGER_FILE, &format!("{LEDGER_FILE}-wal")]);
    if !secrets.is_empty() {
        let secrets: Vec<&Path> = secrets.iter().map(AsRef::as_ref).collect();
        Check::failed(NAME, "the master key or the ledger is not private to this user", chmod(&secrets))
    } else if !is_shared(home.get_directory()) {
        Check::ok(NAME, format!("{} is private to this user", home.get_directory().display()))
    } else if filter_shared(&[CONFIG_FILE]).is_empty() {
        Check::warning(NAME, "the home directory is open to other users", chmod(&[home.get_directory()]))
    } else {
        Check::warning(NAME, "config.toml, and any key in it, is open to other users", chmod(&[home.get_directory()]))
    }
}

/// Windows has no file modes: a directory is private if it is inside the user's profile.
#[cfg(not(unix))]
pub fn check_file_modes(home: &Home) -> Check {
    let directory = std::path::absolute(home.get_directory()).unwrap_or_else(|_| home.get_directory().into());
    if etcetera::home_dir().is_ok_and(|profile| directory.starts_with(profile)) {
        Check::ok(NAME, format!("{} has the access rules of this user's profile", directory.display()))
    } else {
        let remediation = "Move it into the profile, or use icacls to make it private to this user.";
        Check::warning(NAME, format!("{} is outside this user's profile", directory.display()), remediation)
    }
}

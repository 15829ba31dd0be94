//! The home directory where `FARTHING_HOME` names none.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use super::sources::HOME;
use crate::home::LEDGER_FILE;
use crate::{Error, Result};

/// Where Claude Desktop's package redirects `AppData\Roaming`, below the user's profile.
const REDIRECTED_APP_DATA: &str = "AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming";

pub(super) fn find_default_home() -> Result<PathBuf> {
    let platform = etcetera::base_strategy::choose_native_strategy()
        .map_err(|_| Error::setting(HOME, "set it, since this user has no data directory"))?;
    if cfg!(windows) {
        find_windows_home(platform.home_dir(), &platform.data_dir())
    } else {
        Ok(platform.data_dir().join("farthing"))
    }
}

/// A packaged host redirects `AppData`, and deletes its copy when it is uninstalled, so the home is outside it.
/// A wallet that is still there is never silently replaced by a new one.
fn find_windows_home(profile: &Path, app_data: &Path) -> Result<PathBuf> {
    let home = profile.join(".farthing");
    let has_ledger = |directory: &PathBuf| directory.join(LEDGER_FILE).exists();
    let earlier_homes = [profile.join(REDIRECTED_APP_DATA), app_data.into()].map(|parent| parent.join("farthing"));
    match earlier_homes.into_iter().find(has_ledger) {
        Some(earlier) if !has_ledger(&home) => {
            let (earlier, home) = (earlier.display(), home.display());
            let why = format!(
                "your wallet is in {earlier}, which uninstalling an MCP host can delete. Stop farthing, and move that directory to {home}"
            );
            Err(Error::setting(HOME, why))
        }
        _ => Ok(home),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_windows_home_is_outside_app_data_and_never_hides_a_wallet_there() {
        for parent in ["AppData/Roaming", REDIRECTED_APP_DATA] {
            let profile = tempfile::tempdir().unwrap();
            let (home, earlier) = (profile.path().join(".farthing"), profile.path().join(parent).join("farthing"));
            let find_home = || find_windows_home(profile.path(), &profile.path().join("AppData/Roaming"));
            assert_eq!(find_home().unwrap(), home);

            std::fs::create_dir_all(&earlier).unwrap();
            std::fs::write(earlier.join(LEDGER_FILE), "").unwrap();
            assert!(find_home().unwrap_err().to_string().contains(earlier.to_str().unwrap()));
            std::fs::rename(earlier, &home).unwrap();
            assert_eq!(find_home().unwrap(), home);
        }
    }
}

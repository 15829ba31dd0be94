//! Moving a home's ledger to a shared database.

use std::sync::Arc;

use farthing_core::Reason;
use farthing_core::outcome::Rejection;
use farthing_store::clock::Clock;
use farthing_store::{Durability, Store, migrate_to_postgres};

use crate::home::LEDGER_FILE;
use crate::master_key::load_master_key;
use crate::{Error, Result, Settings};

/// Moves all that is in the home's SQLite ledger to `FARTHING_DATABASE_URL`, and retires that ledger. Returns the
/// number of entries.
pub async fn move_to_postgres(settings: &Settings) -> Result<u64> {
    let refuse = |message: String| Err(Rejection::new(Reason::InvalidArgument, message).into());
    let address = settings
        .database
        .as_ref()
        .ok_or_else(|| Error::setting("FARTHING_DATABASE_URL", "set it to the database to move to"))?;
    let file = settings.home.file(LEDGER_FILE);
    if !file.exists() {
        return refuse(format!("There is no ledger at {}. Check FARTHING_HOME.", file.display()));
    }
    let (source, target) = (Arc::new(Store::sqlite(&file).await?), Store::postgres(address).await?);
    let migrate_to_postgres::Contents { workspaces, encrypted_phrase: sealed_phrase } =
        source.read(migrate_to_postgres::read_contents).await?;
    load_master_key(settings.master_key.clone(), &settings.home, sealed_phrase.as_deref())?;
    if let Some(taken) = target.read(move |db| migrate_to_postgres::find_conflicting_workspace(db, &workspaces)).await?
    {
        return refuse(format!(
            "The database already has the workspace {taken:?}, so nothing was moved. Use an empty database."
        ));
    }
    let now = Clock::default().now();
    if !source.write(Durability::Synced, move |db| migrate_to_postgres::retire(db, now)).await? {
        return refuse("A purchase is under way. Stop the servers that use this home, and try again.".into());
    }
    Ok(migrate_to_postgres::copy(source, &target).await?)
}

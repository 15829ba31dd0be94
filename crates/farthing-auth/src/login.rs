//! Owner login: by a one-time link, and afterwards by a passphrase.

use std::ops::RangeInclusive;
use std::time::Duration;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use farthing_core::outcome::Rejection;
use farthing_core::time::{DAY, MINUTE};
use farthing_core::{Reason, Timestamp};
use farthing_store::accounts::{self, AccountId};
use farthing_store::logins::{self, Kind};
use farthing_store::secret::{Digest, Secret, hash_secret};
use farthing_store::{Db, Durability};

use crate::{AccountAuth, Auth, Result};

pub const LINK_LIFETIME: Duration = MINUTE.saturating_mul(15);
pub const LOGIN_LIFETIME: Duration = DAY;
/// How long after signing in the owner may see the recovery phrase and set the passphrase.
pub const RECENT_LOGIN_WINDOW: Duration = MINUTE.saturating_mul(15);
pub const PASSPHRASE_CHARS: RangeInclusive<usize> = 12..=256;
/// The maximum number of wrong passphrases per account in one [`ATTEMPT_WINDOW`], across all processes.
pub const MAX_ATTEMPTS: u16 = 5;
pub const ATTEMPT_WINDOW: Duration = MINUTE.saturating_mul(15);

/// A browser session of an account's owner.
#[derive(Clone)]
pub struct Login {
    pub account: AccountAuth,
    digest: Digest,
    created_at: Timestamp,
}

/// The result of a passphrase login.
#[derive(PartialEq, Eq)]
pub enum LoginResult {
    Admitted(Secret),
    /// Also where there is no such account, or it has no passphrase.
    Wrong,
    TooManyTries,
}

/// Which security measures the owner has set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SecurityStatus {
    pub has_passphrase: bool,
    pub is_backed_up: bool,
}

/// 256 random bits, in hex.
pub fn generate_secret() -> Secret {
    Secret::new(hex::encode(rand::random::<[u8; 32]>()))
}

impl Auth {
    /// Exchanges a single-use link secret for a session secret.
    pub async fn login_with_link(&self, link: &str) -> Result<Option<Secret>> {
        let digest = hash_secret(link);
        let Some((account, _)) = self.find_secret(Kind::Link, digest).await? else { return Ok(None) };
        if !self.workspace.store.write(Durability::Buffered, move |db| logins::remove(db, digest)).await? {
            return Ok(None);
        }
        self.issue_secret(account, Kind::Browser, LOGIN_LIFETIME).await.map(Some)
    }

    pub async fn login_with_passphrase(&self, name: &str, passphrase: Secret) -> Result<LoginResult> {
        let (workspace, name, now) = (self.workspace.name.clone(), name.to_owned(), self.workspace.clock.now());
        let read = move |db: &mut dyn Db| {
            let Some(account) = accounts::find(db, &workspace, &name)? else { return Ok(None) };
            Ok(logins::get_passphrase_hash(db, account)?.map(|hash| (account, hash)))
        };
        let Some((account, hash)) = self.workspace.store.read(read).await? else { return Ok(LoginResult::Wrong) };

        // Counted before verification, so that parallel attempts cannot exceed the limit.
        let count = move |db: &mut dyn Db| logins::record_attempt(db, account, MAX_ATTEMPTS, now - ATTEMPT_WINDOW, now);
        if !self.workspace.store.write(Durability::Buffered, count).await? {
            return Ok(LoginResult::TooManyTries);
        }
        let verify = move || {
            let hash = PasswordHash::new(&hash);
            hash.is_ok_and(|hash| Argon2::default().verify_password(passphrase.as_bytes(), &hash).is_ok())
        };
        if !tokio::task::spawn_blocking(verify).await.unwrap_or(false) {
            return Ok(LoginResult::Wrong);
        }
        self.workspace.store.write(Durability::Buffered, move |db| logins::reset_attempts(db, account)).await?;
        self.issue_secret(account, Kind::Browser, LOGIN_LIFETIME).await.map(LoginResult::Admitted)
    }

    /// The unexpired login for a browser's `secret`.
    pub async fn find_login(&self, secret: &str) -> Result<Option<Login>> {
        let digest = hash_secret(secret);
        let Some((account, created_at)) = self.find_secret(Kind::Browser, digest).await? else { return Ok(None) };
        let name = self.workspace.store.read(move |db| accounts::get_name(db, account)).await?;
        Ok(name.map(|name| Login { account: self.for_account(account, &name), digest, created_at }))
    }

    /// Ends the login whose [`Login::get_id`] is `id`, if there is one.
    pub async fn end_login(&self, id: &str) -> Result<()> {
        let Ok(digest) = hex::FromHex::from_hex(id) else { return Ok(()) };
        Ok(self.workspace.store.write(Durability::Synced, move |db| logins::remove(db, digest).map(drop)).await?)
    }

    async fn find_secret(&self, kind: Kind, digest: Digest) -> Result<Option<(AccountId, Timestamp)>> {
        let (workspace, now) = (self.workspace.name.clone(), self.workspace.clock.now());
        Ok(self.workspace.store.read(move |db| logins::find(db, &workspace, kind, digest, now)).await?)
    }

    async fn issue_secret(&self, account: AccountId, kind: Kind, lifetime: Duration) -> Result<Secret> {
        let secret = generate_secret();
        let (digest, now) = (hash_secret(&secret), self.workspace.clock.now());
        self.workspace
            .store
            .write(Durability::Buffered, move |db| logins::add(db, account, kind, digest, now, now + lifetime))
            .await?;
        Ok(secret)
    }
}

impl AccountAuth {
    /// The secret of a new one-time link.
    pub async fn create_login_link(&self) -> Result<Secret> {
        self.auth.issue_secret(self.id, Kind::Link, LINK_LIFETIME).await
    }

    pub async fn get_security_status(&self) -> Result<SecurityStatus> {
        let account = self.id;
        let read = move |db: &mut dyn Db| {
            let has_passphrase = logins::get_passphrase_hash(db, account)?.is_some();
            Ok(SecurityStatus { has_passphrase, is_backed_up: logins::is_backed_up(db, account)? })
        };
        Ok(self.auth.workspace.store.read(read).await?)
    }

    /// Records the owner's confirmation that the recovery phrase is backed up.
    pub async fn mark_backed_up(&self) -> Result<()> {
        let account = self.id;
        Ok(self.auth.workspace.store.write(Durability::Buffered, move |db| logins::mark_backed_up(db, account)).await?)
    }
}

impl Login {
    /// Identifies the login, and authenticates nobody.
    pub fn get_id(&self) -> String {
        hex::encode(self.digest)
    }

    pub fn is_recent(&self) -> bool {
        self.account.auth.workspace.clock.now() < self.created_at + RECENT_LOGIN_WINDOW
    }

    /// Also ends every other login and link of the account.
    pub async fn set_passphrase(&self, passphrase: Secret) -> Result<()> {
        if !PASSPHRASE_CHARS.contains(&passphrase.chars().count()) {
            let (least, most) = PASSPHRASE_CHARS.into_inner();
            let message = format!("A passphrase has {least} to {most} characters. A few unrelated words do well.");
            return Err(Rejection::new(Reason::InvalidArgument, message).into());
        }
        let hash = move || Argon2::default().hash_password(passphrase.as_bytes()).ok().map(|hash| hash.to_string());
        let hash = tokio::task::spawn_blocking(hash).await.ok().flatten();
        let hash = hash.ok_or_else(|| Rejection::invalid("passphrase", "it could not be hashed; try again"))?;
        let (account, kept) = (self.account.id, self.digest);
        let write = move |db: &mut dyn Db| {
            logins::set_passphrase_hash(db, account, &hash)?;
            logins::remove_others(db, account, kept)
        };
        Ok(self.account.auth.workspace.store.write(Durability::Synced, write).await?)
    }

    pub async fn end(&self) -> Result<()> {
        self.account.auth.end_login(&self.get_id()).await
    }
}

#[cfg(test)]
mod tests {
    use farthing_core::names::OWNER_ACCOUNT;
    use farthing_store::{Store, Workspace};

    use super::*;
    use crate::AuthConfig;

    const PASSPHRASE: &str = "four quite unrelated words";

    async fn open(home: &tempfile::TempDir, workspace: &'static str) -> Auth {
        let file = home.path().join("ledger.db");
        std::fs::File::options().create(true).append(true).open(&file).unwrap();
        let store = Store::sqlite(&file).await.unwrap();
        let create = move |db: &mut dyn Db| accounts::create(db, workspace, OWNER_ACCOUNT, b"phrase", Timestamp(0));
        store.write(Durability::Buffered, create).await.unwrap();
        Auth::new(Workspace::new(workspace, store, "11".repeat(32).parse().unwrap()), AuthConfig::default())
    }

    async fn sign_in(auth: &Auth) -> (Secret, Login) {
        let name = auth.workspace.name.clone();
        let owner = auth.workspace.store.read(move |db| accounts::find(db, &name, OWNER_ACCOUNT)).await.unwrap();
        let link = auth.for_account(owner.unwrap(), OWNER_ACCOUNT).create_login_link().await.unwrap();
        assert!(auth.find_login(&link).await.unwrap().is_none(), "a link is no cookie");
        let secret = auth.login_with_link(&link).await.unwrap().unwrap();
        assert!(auth.login_with_link(&link).await.unwrap().is_none(), "a link works once");
        let sign_in = auth.find_login(&secret).await.unwrap().unwrap();
        (secret, sign_in)
    }

    #[tokio::test]
    async fn login_is_valid_in_its_workspace_until_logout() {
        let home = tempfile::tempdir().unwrap();
        let (ours, theirs) = (open(&home, "ours").await, open(&home, "theirs").await);
        let (secret, sign_in) = sign_in(&ours).await;

        assert!(theirs.find_login(&secret).await.unwrap().is_none());
        sign_in.end().await.unwrap();
        assert!(ours.find_login(&secret).await.unwrap().is_none());
    }

    #[tokio::test]
    async fn new_passphrase_ends_other_logins_and_limits_attempts() {
        let home = tempfile::tempdir().unwrap();
        let auth = open(&home, "default").await;
        let ((other, _), (own, sign_in)) = (sign_in(&auth).await, sign_in(&auth).await);
        let attempt =
            async |text: &str| auth.login_with_passphrase(OWNER_ACCOUNT, text.to_owned().into()).await.unwrap();

        assert!(sign_in.set_passphrase("short".to_owned().into()).await.is_err());
        sign_in.set_passphrase(PASSPHRASE.to_owned().into()).await.unwrap();
        assert!(auth.find_login(&other).await.unwrap().is_none());
        assert!(auth.find_login(&own).await.unwrap().is_some());
        assert!(matches!(attempt(PASSPHRASE).await, LoginResult::Admitted(_)));
        for _ in 0..MAX_ATTEMPTS {
            assert!(attempt("a wrong guess").await == LoginResult::Wrong);
        }
        assert!(attempt(PASSPHRASE).await == LoginResult::TooManyTries);
    }
}

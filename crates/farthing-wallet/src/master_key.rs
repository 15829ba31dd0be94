//! Loads or creates the master key, and encrypts recovery phrases with it.

use farthing_signer::Phrase;
use farthing_store::{MasterKey, StoreError};
use zeroize::Zeroizing;

use crate::home::{Home, KEY_FILE};
use crate::{Error, Result};

/// Released ledgers depend on this encryption purpose.
const PHRASE_PURPOSE: &str = "phrase";

/// The key that decrypts `encrypted_phrase`. A new key is created only if there is no wallet yet.
pub(crate) fn load_master_key(
    configured: Option<MasterKey>,
    home: &Home,
    encrypted_phrase: Option<&[u8]>,
) -> Result<MasterKey> {
    let key = match configured {
        Some(key) => key,
        None => {
            if encrypted_phrase.is_none() {
                let digits = Zeroizing::new(hex::encode(rand::random::<[u8; 32]>()) + "\n");
                home.write_once(KEY_FILE, digits.as_bytes())?;
            }
            let digits =
                Zeroizing::new(home.read(KEY_FILE)?.ok_or_else(|| Error::MasterKeyMissing(home.file(KEY_FILE)))?);
            digits.parse().map_err(|why| Error::setting(&home.file(KEY_FILE).to_string_lossy(), why))?
        }
    };
    encrypted_phrase.map(|encrypted| key.decrypt(PHRASE_PURPOSE, encrypted)).transpose()?;
    Ok(key)
}

pub(crate) fn encrypt_phrase(key: &MasterKey, phrase: &Phrase) -> Vec<u8> {
    key.encrypt(PHRASE_PURPOSE, phrase.reveal().as_bytes())
}

pub(crate) fn decrypt_phrase(key: &MasterKey, encrypted: &[u8]) -> Result<Phrase> {
    let words = key.decrypt(PHRASE_PURPOSE, encrypted)?;
    Ok(str::from_utf8(&words).ok().and_then(|words| words.parse().ok()).ok_or(StoreError::WrongMasterKey)?)
}

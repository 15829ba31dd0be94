//! Encryption at rest, under the master key.

use std::fmt;
use std::str::FromStr;

use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use zeroize::Zeroizing;

use crate::{Result, StoreError};

const NONCE_BYTES: usize = 24;

/// The key that encrypts recovery phrases, callers' requests and signed payments.
#[derive(Clone)]
pub struct MasterKey(Zeroizing<[u8; 32]>);

impl FromStr for MasterKey {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let mut key = Zeroizing::new([0; 32]);
        let digits = text.trim_start_matches('\u{feff}').trim();
        hex::decode_to_slice(digits, &mut *key)
            .map_err(|_| "expected 64 hex digits, as from `openssl rand -hex 32`")?;
        Ok(Self(key))
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MasterKey(..)")
    }
}

impl MasterKey {
    fn build_cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new((&*self.0).into())
    }

    /// Ciphertext for one `purpose` does not decrypt under another.
    pub fn encrypt(&self, purpose: &str, secret: &[u8]) -> Vec<u8> {
        let nonce = XNonce::from(rand::random::<[u8; NONCE_BYTES]>());
        let encrypted = self.build_cipher().encrypt(&nonce, Payload { msg: secret, aad: purpose.as_bytes() });
        [&nonce[..], &encrypted.expect("the cipher takes up to 256 GiB")].concat()
    }

    pub fn decrypt(&self, purpose: &str, ciphertext: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let (nonce, encrypted) = ciphertext.split_first_chunk::<NONCE_BYTES>().ok_or(StoreError::WrongMasterKey)?;
        let secret = self.build_cipher().decrypt(nonce.into(), Payload { msg: encrypted, aad: purpose.as_bytes() });
        secret.map(Zeroizing::new).map_err(|_| StoreError::WrongMasterKey)
    }

    pub fn encrypt_json(&self, purpose: &str, secret: &impl serde::Serialize) -> Vec<u8> {
        self.encrypt(purpose, &Zeroizing::new(serde_json::to_vec(secret).expect("an encrypted value is plain data")))
    }

    pub fn decrypt_json<T: serde::de::DeserializeOwned>(&self, purpose: &str, ciphertext: &[u8]) -> Result<T> {
        let damaged = |_| StoreError::Damaged(format!("the value encrypted for {purpose} cannot be read"));
        serde_json::from_slice(&self.decrypt(purpose, ciphertext)?).map_err(damaged)
    }
}

//! Tokens, links and cookies, of which the store keeps only a digest.

use sha2::{Digest as _, Sha256};
use zeroize::Zeroizing;

/// A token, link or cookie as its holder has it. The store has only its digest.
pub type Secret = Zeroizing<String>;

pub type Digest = [u8; 32];

pub fn hash_secret(secret: &str) -> Digest {
    Sha256::digest(secret).into()
}

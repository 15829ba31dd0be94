//! Private keys. `Debug` omits each secret, and `Drop` zeroizes it.

use std::fmt;
use std::str::FromStr;

use alloy_primitives::{Address, B256, Signature, eip191_hash_message};
use bip39::Mnemonic;
use farthing_core::Family;
use secp256k1::ecdsa::{RecoverableSignature, RecoveryId};
use secp256k1::{Message, SecretKey};
use solana_derivation_path::DerivationPath;
use solana_keypair::Keypair;
use solana_keypair::seed_derivable::keypair_from_seed_and_derivation_path;
use solana_signer::Signer;
use zeroize::Zeroizing;

/// The first account of MetaMask.
const EVM_PATH: &str = "m/44'/60'/0'/0/0";

/// A key or phrase parse error. It never contains the input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("expected a private key of 64 hex digits, with or without 0x")]
    Evm,
    #[error("expected a 64-byte Solana key, in base58 or as a JSON array of bytes")]
    Solana,
    #[error("a recovery phrase has 12, 15, 18, 21 or 24 words, and this has {0}")]
    WordCount(usize),
    #[error("word {0} is not in the English BIP-39 list; check its spelling")]
    UnknownWord(usize),
    #[error("the phrase's checksum is wrong; check the words and their order")]
    Checksum,
}

/// A BIP-39 recovery phrase.
#[derive(Clone, PartialEq, Eq)]
pub struct Phrase(Mnemonic);

impl Phrase {
    /// Generates a random 12-word phrase.
    pub fn generate() -> Self {
        let entropy = Zeroizing::new(rand::random::<[u8; 16]>());
        Self(Mnemonic::from_entropy(&*entropy).expect("16 bytes is a BIP-39 length"))
    }

    /// The plaintext phrase, for display to the owner or for encryption.
    pub fn reveal(&self) -> Zeroizing<String> {
        Zeroizing::new(self.0.to_string())
    }

    /// The keys that MetaMask and Phantom derive from this phrase.
    pub fn derive_keys(&self) -> Keys {
        const DERIVATION_FAILURE: &str = "a seed fails to derive with a probability of 2^-127";
        let seed = Zeroizing::new(self.0.to_seed(""));
        let evm =
            bip32::XPrv::derive_from_path(&*seed, &EVM_PATH.parse().expect("a valid path")).expect(DERIVATION_FAILURE);
        let solana = keypair_from_seed_and_derivation_path(&*seed, Some(DerivationPath::new_bip44(Some(0), Some(0))));
        Keys {
            evm: EvmKey::from_bytes(&Zeroizing::new(evm.to_bytes())).expect(DERIVATION_FAILURE),
            solana: SolanaKey::new(solana.expect(DERIVATION_FAILURE)),
        }
    }
}

/// Ignores case, line breaks, numbering and commas.
impl FromStr for Phrase {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let lower = Zeroizing::new(text.to_lowercase());
        let words: Vec<&str> = lower.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
        Mnemonic::parse(Zeroizing::new(words.join(" ")).as_str()).map(Self).map_err(|error| match error {
            bip39::Error::BadWordCount(count) => KeyError::WordCount(count),
            bip39::Error::UnknownWord(index) => KeyError::UnknownWord(index + 1),
            _ => KeyError::Checksum,
        })
    }
}

/// One key for each chain family.
#[derive(Clone, Debug)]
pub struct Keys {
    pub evm: EvmKey,
    pub solana: SolanaKey,
}

impl Keys {
    pub fn address(&self, family: Family) -> &str {
        match family {
            Family::Evm => &self.evm.formatted_address,
            Family::Solana => &self.solana.formatted_address,
        }
    }

    /// Signs an authentication message: by EIP-191 in hex, or by Ed25519 in base58. Neither can authorize a transfer.
    pub fn sign_message(&self, family: Family, text: &str) -> String {
        match family {
            Family::Evm => alloy_primitives::hex::encode_prefixed(self.evm.sign(eip191_hash_message(text))),
            Family::Solana => self.solana.sign(text.as_bytes()).to_string(),
        }
    }
}

/// The address that made an EIP-191 signature of `message`.
pub fn recover_message_signer(message: &[u8], signature: &[u8]) -> Option<String> {
    recover_address(eip191_hash_message(message), &Signature::from_raw(signature).ok()?)
        .map(|address| address.to_string())
}

pub fn recover_address(digest: B256, signature: &Signature) -> Option<Address> {
    let recovery = if signature.v() { RecoveryId::One } else { RecoveryId::Zero };
    let signature = RecoverableSignature::from_compact(&signature.as_bytes()[..64], recovery).ok()?;
    Some(derive_address(&signature.recover(Message::from_digest(digest.0)).ok()?))
}

fn derive_address(key: &secp256k1::PublicKey) -> Address {
    Address::from_raw_public_key(&key.serialize_uncompressed()[1..])
}

/// A secp256k1 key. It signs with libsecp256k1, in constant time.
#[derive(Clone)]
pub struct EvmKey {
    secret: SecretKey,
    pub address: Address,
    formatted_address: String,
}

impl EvmKey {
    fn from_bytes(bytes: &[u8; 32]) -> Result<Self, KeyError> {
        let secret = SecretKey::from_secret_bytes(*bytes).map_err(|_| KeyError::Evm)?;
        let address = derive_address(&secret.public_key());
        Ok(Self { secret, address, formatted_address: address.to_string() })
    }

    /// `r`, a low `s`, and a `v` of 27 or 28.
    pub fn sign(&self, digest: B256) -> [u8; 65] {
        let (recovery, compact) =
            RecoverableSignature::sign_ecdsa_recoverable(Message::from_digest(digest.0), &self.secret)
                .serialize_compact();
        let mut signature = [27 + recovery.to_u8(); 65];
        signature[..64].copy_from_slice(&compact);
        signature
    }
}

impl FromStr for EvmKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let mut bytes = Zeroizing::new([0; 32]);
        alloy_primitives::hex::decode_to_slice(text.trim(), &mut *bytes).map_err(|_| KeyError::Evm)?;
        Self::from_bytes(&bytes)
    }
}

impl Drop for EvmKey {
    fn drop(&mut self) {
        self.secret.non_secure_erase();
    }
}

/// An Ed25519 key.
pub struct SolanaKey {
    keypair: Keypair,
    formatted_address: String,
}

impl SolanaKey {
    fn new(keypair: Keypair) -> Self {
        Self { formatted_address: keypair.pubkey().to_string(), keypair }
    }

    pub fn address(&self) -> solana_address::Address {
        self.keypair.pubkey()
    }

    pub fn sign(&self, message: &[u8]) -> solana_signature::Signature {
        self.keypair.sign_message(message)
    }
}

impl Clone for SolanaKey {
    fn clone(&self) -> Self {
        Self { keypair: self.keypair.insecure_clone(), formatted_address: self.formatted_address.clone() }
    }
}

impl FromStr for SolanaKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let text = text.trim();
        let bytes =
            if text.starts_with('[') { serde_json::from_str(text).ok() } else { bs58::decode(text).into_vec().ok() };
        let bytes: Zeroizing<Vec<u8>> = Zeroizing::new(bytes.ok_or(KeyError::Solana)?);
        Keypair::try_from(bytes.as_slice()).map(Self::new).map_err(|_| KeyError::Solana)
    }
}

impl fmt::Debug for Phrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Phrase(..)")
    }
}

impl fmt::Debug for EvmKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EvmKey({})", self.formatted_address)
    }
}

impl fmt::Debug for SolanaKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SolanaKey({})", self.formatted_address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zero_phrase() -> String {
        format!("{}about", "abandon ".repeat(11))
    }

    #[test]
    fn phrase_derives_the_metamask_and_phantom_addresses() {
        let keys = zero_phrase().parse::<Phrase>().unwrap().derive_keys();
        assert_eq!(keys.address(Family::Evm), "0x9858EfFD232B4033E47d90003D41EC34EcaEda94");
        assert_eq!(keys.address(Family::Solana), "HAgk14JpMQLgt6rVgv7cBQFJWFto5Dqxi472uT3DKpqk");
    }

    #[test]
    fn phrase_parsing_ignores_case_and_separators() {
        let numbered: String = zero_phrase().split(' ').zip(1..).map(|(word, n)| format!("{n}. {word},\r\n")).collect();
        for text in [numbered, format!("\u{feff} {} \n", zero_phrase().to_uppercase())] {
            assert_eq!(text.parse::<Phrase>(), zero_phrase().parse());
        }
        assert_eq!("abandon about".parse::<Phrase>(), Err(KeyError::WordCount(2)));
        assert_eq!(zero_phrase().replace("about", "abuot").parse::<Phrase>(), Err(KeyError::UnknownWord(12)));
        assert_eq!(zero_phrase().replace("about", "zoo").parse::<Phrase>(), Err(KeyError::Checksum));
    }

    #[test]
    fn keys_parse_from_standard_formats_and_debug_omits_secrets() {
        let one = format!("{:064x}", 1);
        for text in [format!("0x{one}\n"), one] {
            let formatted_address = format!("{:?}", text.parse::<EvmKey>().unwrap());
            assert_eq!(formatted_address, "EvmKey(0x7E5F4552091A69125d5DfCb7b8C2659029395Bdf)");
        }
        let keypair = Keypair::new_from_array([7; 32]);
        for text in [keypair.to_base58_string(), format!("{:?}", keypair.to_bytes())] {
            assert_eq!(format!("{:?}", text.parse::<SolanaKey>().unwrap()), format!("SolanaKey({})", keypair.pubkey()));
        }
        assert!("0".repeat(64).parse::<EvmKey>().is_err());
        assert!(keypair.pubkey().to_string().parse::<SolanaKey>().is_err());
    }
}

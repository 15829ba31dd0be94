#![no_main]

use farthing_fuzz::apply_edit;
use farthing_signer::{EvmKey, Phrase, SolanaKey};

libfuzzer_sys::fuzz_target!(|edit: &[u8]| {
    if let Ok(phrase) = apply_edit(&format!("{}about", "abandon ".repeat(11)), edit).parse::<Phrase>() {
        assert!(phrase.reveal().parse::<Phrase>().is_ok_and(|reparsed| reparsed == phrase));
    }
    apply_edit(&format!("0x{}", "5a".repeat(32)), edit).parse::<EvmKey>().ok();
    apply_edit(&format!("{:?}", [7; 64]), edit).parse::<SolanaKey>().ok();
});

#![no_main]

use farthing_core::Family;
use farthing_fuzz::apply_edit;
use farthing_protocol::siwx::SiwxChallenge;

const SAMPLE: &str = r#"{"info":{"domain":"shop.example","uri":"https://shop.example/a","version":"1","nonce":"n",
    "issuedAt":"t","statement":"Hello","resources":["https://shop.example/a"]},
    "supportedChains":[{"chainId":"eip155:1","type":"eip191"},{"chainId":"solana:5e","type":"ed25519"}]}"#;

libfuzzer_sys::fuzz_target!(|edit: &[u8]| {
    let Ok(sign_in) = serde_json::from_str::<SiwxChallenge>(&apply_edit(SAMPLE, edit)) else { return };
    for family in Family::ALL {
        sign_in.build_header_value(&"https://shop.example/b".parse().unwrap(), *family, "me", |message| {
            assert!(message.starts_with("shop.example wants you to sign in"));
            assert!(message.lines().filter(|line| line.starts_with("Version: ")).count() <= 2);
            assert!(!message.contains(|c: char| c.is_control() && c != '\n'));
            String::new()
        });
    }
});

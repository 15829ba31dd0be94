#![no_main]

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use farthing_fuzz::apply_edit;
use farthing_protocol::session::Token;

const CLAIMS: &str = r#"{"createdAt":1,"endpoint":"https://shop.example/v1","expiresAt":2,"paymentAmount":"1",
    "paymentTxHash":"0x","scope":"prefix","sessionId":"s","version":"clawpay/1.1","walletAddress":"0x"}"#;

fn token(claims: &str) -> String {
    format!("{}.0x01", BASE64_URL_SAFE_NO_PAD.encode(claims))
}

libfuzzer_sys::fuzz_target!(|edit: &[u8]| {
    for Token { claims, .. } in
        [token(&apply_edit(CLAIMS, edit)), apply_edit(&token(CLAIMS), edit)].iter().filter_map(|text| Token::parse(text))
    {
        assert!(Token::parse(&claims.to_token("0x01")).is_none_or(|reparsed| reparsed.claims == claims));
    }
});

#![no_main]

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use farthing_fuzz::{apply_edit, assert_one_line, build_headers, get_base_network};
use farthing_protocol::Receipt;
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|edit: &[u8]| {
    let hash = format!("0x{}", "ab".repeat(32));
    let x402 = apply_edit(&json!({ "success": true, "transaction": hash, "errorReason": "none" }).to_string(), edit);
    let mpp = json!({ "status": "success", "method": "evm", "timestamp": "2027-01-01T00:00:00Z", "reference": hash, "challengeId": "a" });
    let mpp = apply_edit(&mpp.to_string(), edit);
    let value = |json| serde_json::from_str::<Value>(json).unwrap_or_default();
    let receipts = [
        Receipt::from_http(&build_headers("payment-response", &BASE64_STANDARD.encode(&x402)), get_base_network()),
        Receipt::from_http(&build_headers("payment-receipt", &BASE64_URL_SAFE_NO_PAD.encode(&mpp)), get_base_network()),
        Receipt::from_mcp(&json!({ "x402/payment-response": value(&x402) }), get_base_network()),
        Receipt::from_mcp(&json!({ "org.paymentauth/receipt": value(&mpp) }), get_base_network()),
    ];
    for receipt in receipts.into_iter().flatten() {
        assert!(receipt.transaction.is_none_or(|id| id.len() == 66 && id[2..].bytes().all(|c| c.is_ascii_hexdigit())));
        receipt.seller_message.iter().for_each(|message| assert_one_line(message));
    }
});

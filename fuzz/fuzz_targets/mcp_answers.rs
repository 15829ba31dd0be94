#![no_main]

use farthing_fuzz::{apply_edit, build_mpp_charge, check_paywall, get_x402_challenges};
use farthing_protocol::Paywall;
use serde_json::json;

libfuzzer_sys::fuzz_target!(|edit: &[u8]| {
    let x402 = &get_x402_challenges()[0];
    let mpp = json!({ "id": "a", "realm": "r", "method": "evm", "intent": "charge", "request": build_mpp_charge() });
    let samples = [
        format!(r#"{{"result":{{"isError":true,"structuredContent":{x402}}}}}"#),
        json!({ "result": { "isError": true, "content": [{ "type": "text", "text": x402 }] } }).to_string(),
        json!({ "error": { "code": -32042, "data": { "challenges": [mpp] } } }).to_string(),
    ];
    for response in samples.iter().filter_map(|sample| serde_json::from_str(&apply_edit(sample, edit)).ok()) {
        check_paywall(Paywall::from_mcp(&response));
    }
});

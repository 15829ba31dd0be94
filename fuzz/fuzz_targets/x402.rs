#![no_main]

use base64::prelude::{BASE64_STANDARD, Engine};
use farthing_fuzz::{apply_edit, build_headers, check_paywall, get_x402_challenges};
use farthing_protocol::Paywall;

libfuzzer_sys::fuzz_target!(|edit: &[u8]| {
    for sample in get_x402_challenges() {
        let json = apply_edit(sample, edit);
        check_paywall(Paywall::from_http(&build_headers("payment-required", &BASE64_STANDARD.encode(&json)), b"").ok());
        check_paywall(
            Paywall::from_http(&build_headers("payment-required", &apply_edit("", edit)), json.as_bytes()).ok(),
        );
    }
});

#![no_main]

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use farthing_fuzz::{apply_edit, build_headers, build_mpp_charge, check_paywall};
use farthing_protocol::Paywall;

fn build_challenge(charge: &str) -> String {
    let request = BASE64_URL_SAFE_NO_PAD.encode(charge);
    format!(
        r#"Payment id="a", realm="r", method="evm", intent="charge", expires="2099-01-01T00:00:00Z", request="{request}""#
    )
}

libfuzzer_sys::fuzz_target!(|edit: &[u8]| {
    let charge = build_mpp_charge().to_string();
    for value in [build_challenge(&apply_edit(&charge, edit)), apply_edit(&build_challenge(&charge), edit)] {
        check_paywall(Paywall::from_http(&build_headers("www-authenticate", &value), b"").ok());
    }
});

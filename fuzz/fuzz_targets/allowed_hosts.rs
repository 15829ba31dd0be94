#![no_main]

use farthing_fuzz::apply_edit;
use farthing_http::AllowedHost;

libfuzzer_sys::fuzz_target!(|edit: &[u8]| {
    for sample in ["shop.example:3000", "[::1]:80", "127.0.0.1"] {
        let text = apply_edit(sample, edit);
        let (Ok(entry), Ok(url)) = (text.parse::<AllowedHost>(), format!("http://{text}/").parse()) else { continue };
        assert!(entry.covers(&url));
    }
});

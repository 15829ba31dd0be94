#![no_main]

use farthing_fuzz::{apply_edit, assert_one_line, build_x402_offer};
use farthing_protocol::bazaar::Page;
use serde_json::json;

libfuzzer_sys::fuzz_target!(|edit: &[u8]| {
    let input = json!({ "type": "http", "method": "GET", "queryParams": { "city": "Oslo" } });
    let item = json!({
        "resource": "https://shop.example/a", "type": "http", "x402Version": 2, "accepts": [build_x402_offer()],
        "description": "Weather", "serviceName": "Shop", "tags": ["sun"],
        "extensions": { "bazaar": { "info": { "input": input } } },
    });
    let page = json!({ "items": [item], "pagination": { "total": 1 } }).to_string();
    for listing in Page::parse(apply_edit(&page, edit).as_bytes()).into_iter().flat_map(|page| page.listings) {
        assert!(matches!(listing.resource.scheme(), "http" | "https"));
        [&listing.name, &listing.description].into_iter().chain(&listing.tags).for_each(|text| assert_one_line(text));
    }
});

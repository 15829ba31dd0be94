#![no_main]

use farthing_core::time::{Period, parse_age};
use farthing_fuzz::apply_edit;

libfuzzer_sys::fuzz_target!(|edit: &[u8]| {
    for sample in ["2027-01-31", "2027-01-31T09:00:00.5+01:00", "30d"] {
        let text = apply_edit(sample, edit);
        if let Ok(period) = text.parse::<Period>() {
            assert!(period.first <= period.last);
            assert_eq!(period.first.to_string().parse::<Period>().map(|reparsed| reparsed.first), Ok(period.first));
        }
        parse_age(&text).ok();
    }
});

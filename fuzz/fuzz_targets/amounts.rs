#![no_main]

use farthing_core::Usdc;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(amount) = text.parse::<Usdc>() {
        assert!(!text.contains([',', '-']));
        assert_eq!(amount.to_string().parse(), Ok(amount));
    }
    if let Ok(amount) = Usdc::parse_atomic(text) {
        assert_eq!(text.parse::<u64>(), Ok(amount.atomic()));
    }
});

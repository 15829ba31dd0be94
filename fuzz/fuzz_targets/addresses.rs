#![no_main]

use farthing_core::Network;
use farthing_fuzz::apply_edit;
use farthing_protocol::{parse_transaction_id, parse_typed_address};

libfuzzer_sys::fuzz_target!(|edit: &[u8]| {
    for network in ["base", "solana"].into_iter().filter_map(Network::find) {
        let typed = apply_edit(network.usdc, edit);
        if let Ok(address) = parse_typed_address(network, &typed) {
            assert!(network.same_address(&address, typed.trim()) && address != network.usdc);
        }
        parse_transaction_id(network.family(), &typed);
    }
});

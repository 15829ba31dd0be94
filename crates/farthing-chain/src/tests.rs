use std::time::{Duration, SystemTime};

use farthing_core::signing::{Memo, Method};
use farthing_core::{Network, Scheme, Terms, Timestamp, Usdc};
use farthing_signer::Phrase;
use serde_json::json;

use crate::cache::WALL_CLOCK;
use crate::rpc::mock::{build_result_response, create_mock_rpc};
use crate::{PaymentRequest, create_chain};

#[tokio::test]
async fn signing_with_a_populated_cache_makes_no_rpc_call() {
    WALL_CLOCK.set(|| SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30));
    let (keys, solana) = (Phrase::generate().derive_keys(), Network::find("solana").unwrap());
    let cases = [
        (Network::find("base").unwrap(), Method::Eip3009 { lifetime: Duration::from_secs(60), nonce: None }, 0),
        (solana, Method::SolanaTransfer { fee_payer: solana.usdc.into(), memo: Memo::BuyersChoice }, 3),
    ];
    for (network, method, expected_call_count) in cases {
        let (rpc, calls) = create_mock_rpc(Duration::ZERO, |method, _, _| match method {
            "getGenesisHash" => build_result_response(solana.id.trim_start_matches("solana:")),
            "getLatestBlockhash" => {
                let value = json!({ "blockhash": solana.usdc, "lastValidBlockHeight": 151 });
                build_result_response(json!({ "context": { "slot": 1 }, "value": value }))
            }
            _ => build_result_response(json!([])),
        });
        let chain = create_chain(network, rpc);
        let terms = Terms { amount: Usdc::from_cents(1), network, pay_to: network.usdc.into(), scheme: Scheme::Exact };
        for purchase_id in ["first", "second"] {
            let (terms, method, now) = (&terms, &method, Timestamp(0));
            let request = PaymentRequest {
                purchase_id,
                terms,
                method,
                not_after: None,
                live_signature: None,
                bypasses_cache: false,
                is_approved: false,
                now,
            };
            chain.sign(&keys, request).await.unwrap();
            assert_eq!(calls.count(), expected_call_count, "{network}");
        }
    }
}

//! Behaviour common to both nodes.

use farthing_sandbox::{Chain, RpcFault};
use serde_json::{Value, json};

use crate::buyer::Buyer;

#[tokio::test]
async fn node_handles_batches_and_injected_faults() {
    let buyer = Buyer::new().await;
    for (chain, method, identity) in [
        (Chain::Evm, "eth_chainId", "0x14a34"),
        (Chain::Solana, "getGenesisHash", "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG"),
    ] {
        let batch =
            json!([{ "jsonrpc": "2.0", "id": 1, "method": method }, { "jsonrpc": "2.0", "id": 2, "method": "?" }]);
        let post_with = async |fault| {
            buyer.sandbox.set_rpc_fault(chain, fault);
            buyer.post_rpc(chain, &batch).await
        };
        assert!(post_with(RpcFault::Down).await.is_err());
        assert!(post_with(RpcFault::Garbage).await.unwrap().json::<Value>().await.is_err());
        let wrong_chain_reply: Value = post_with(RpcFault::WrongChain).await.unwrap().json().await.unwrap();
        assert_ne!(wrong_chain_reply[0]["result"], identity);
        assert_eq!(post_with(RpcFault::RateLimited { next_calls: 1 }).await.unwrap().status(), 429);

        let replies: Value = buyer.post_rpc(chain, &batch).await.unwrap().json().await.unwrap();
        assert_eq!(replies[0]["result"], identity);
        assert_eq!(replies[1]["error"]["code"], -32601);
        assert_eq!(buyer.sandbox.get_rpc_call_count(chain), 10);
    }
}

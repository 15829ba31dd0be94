//! The panel that connects a browser wallet.

use farthing_core::Network;
use maud::{Html, html};
use serde_json::{Value, json};

use super::owner::Owner;

/// The element in which `script` lists browser wallets. `data-setup` has `task`, the network and the CSRF token.
pub fn render_wallet_panel(owner: &Owner, script: &str, network: &Network, task: Value) -> Html {
    // The public RPC, since a configured one may carry credentials.
    let chain = network.evm.map(|evm| {
        json!({
            "chainId": format!("{:#x}", evm.chain_id),
            "chainName": network.title,
            "rpcUrls": [network.public_rpc],
            "blockExplorerUrls": [network.explorer()],
            "nativeCurrency": { "name": network.coin, "symbol": network.coin, "decimals": 18 },
        })
    });
    let setup = json!({ "csrf": owner.csrf_token, "chain": chain, "testnet": network.testnet, "task": task });
    html! {
        div #wallet-panel data-setup=(setup) {
            div #wallets .actions {}
            p #no-wallet .muted {
                "No wallet was found in this browser. This needs JavaScript, and an extension such as "
                (if network.evm.is_some() { "MetaMask or Coinbase Wallet." } else { "Phantom or Solflare." })
            }
            p #wallet-status role="status" {}
        }
        script type="module" src=(script) {}
    }
}

//! A JSON-RPC proxy between the wallet and one of the sandbox's chains.

use axum::Json;
use axum::extract::Request;
use axum::response::IntoResponse;
use farthing_sandbox::Chain;
use serde_json::{Value, json};

use super::{Farthing, Fixture, MockSeller, create_http_client};

/// What the proxy does with one call.
pub enum RpcAction {
    Forward,
    /// Forwards the call, and changes its result.
    Rewrite(fn(&mut Value)),
    Reply(Value),
    Reject(&'static str),
}

/// The wallet with `chain` as its only network, behind a proxy. `intercept` gets each call's method and parameters.
pub async fn intercept_rpc(
    fixture: &Fixture,
    chain: Chain,
    intercept: impl Fn(&str, &Value) -> RpcAction + Clone + Send + Sync + 'static,
) -> Farthing {
    let node_url = fixture.sandbox.rpc_url(chain);
    let proxy = MockSeller::start(move |request: Request, _| {
        let (node_url, intercept) = (node_url.clone(), intercept.clone());
        async move {
            let body = axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap();
            let call: Value = serde_json::from_slice(&body).unwrap();
            let rewrite: fn(&mut Value) = match intercept(call["method"].as_str().unwrap(), &call["params"]) {
                RpcAction::Forward => |_| {},
                RpcAction::Rewrite(rewrite) => rewrite,
                RpcAction::Reply(result) => return Json(json!({ "result": result })).into_response(),
                RpcAction::Reject(message) => return Json(json!({ "error": { "message": message } })).into_response(),
            };
            let mut reply: Value =
                create_http_client().post(node_url).json(&call).send().await.unwrap().json().await.unwrap();
            reply.get_mut("result").map(rewrite);
            Json(reply).into_response()
        }
    })
    .await;
    fixture.farthing.with("FARTHING_NETWORKS", &format!("{}={}", chain.network_name(), proxy.url()))
}

/// Calls the sandbox's node directly, and returns the result.
pub async fn call_node(fixture: &Fixture, chain: Chain, method: &str, params: Value) -> Value {
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let reply = create_http_client().post(fixture.sandbox.rpc_url(chain)).json(&call).send().await.unwrap();
    reply.json::<Value>().await.unwrap()["result"].take()
}

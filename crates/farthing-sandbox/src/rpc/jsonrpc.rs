//! JSON-RPC 2.0 framing.

use std::fmt::Display;
use std::str::FromStr;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub type RpcResult<T = Value> = Result<T, RpcError>;

pub struct RpcError {
    code: i32,
    message: String,
    data: Option<Box<Value>>,
}

impl RpcError {
    pub fn new(code: i32, message: impl Display) -> RpcError {
        RpcError { code, message: message.to_string(), data: None }
    }

    pub fn with_data(self, data: Value) -> RpcError {
        RpcError { data: Some(Box::new(data)), ..self }
    }

    pub fn method_not_found() -> RpcError {
        RpcError::new(-32601, "Method not found")
    }

    pub fn invalid_params(reason: impl Display) -> RpcError {
        RpcError::new(-32602, format!("Invalid params: {reason}"))
    }

    pub fn internal(reason: impl Display) -> RpcError {
        RpcError::new(-32603, reason)
    }
}

/// A call's positional parameters.
#[derive(Deserialize, Default)]
pub struct Params(Vec<Value>);

impl Params {
    /// The parameter at `index`. A missing one deserializes as `null`, so use an `Option` for an optional parameter.
    pub fn get<T: DeserializeOwned>(&self, index: usize) -> RpcResult<T> {
        T::deserialize(self.0.get(index).unwrap_or(&Value::Null)).map_err(RpcError::invalid_params)
    }
}

/// A parameter that is parsed from a JSON string.
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Parsed).map_err(serde::de::Error::custom)
    }
}

#[derive(Deserialize)]
struct Call {
    method: String,
    params: Option<Params>,
}

/// The body of one HTTP request.
pub enum Request {
    Malformed,
    Single(Value),
    Batch(Vec<Value>),
}

impl Request {
    pub fn parse(body: &[u8]) -> Request {
        match serde_json::from_slice(body) {
            Ok(Value::Array(calls)) if !calls.is_empty() => Request::Batch(calls),
            Ok(call) => Request::Single(call),
            Err(_) => Request::Malformed,
        }
    }

    pub fn call_count(&self) -> usize {
        match self {
            Request::Malformed | Request::Single(_) => 1,
            Request::Batch(calls) => calls.len(),
        }
    }

    /// Builds the response by calling `run` with the method and parameters of each call.
    pub fn respond(&self, run: impl Fn(&str, &Params) -> RpcResult) -> Value {
        let respond_to = |call: &Value| {
            let outcome = match Call::deserialize(call) {
                Ok(Call { method, params }) if call["jsonrpc"] == "2.0" => run(&method, &params.unwrap_or_default()),
                _ => Err(RpcError::new(-32600, "Invalid request")),
            };
            build_response(&call["id"], outcome)
        };
        match self {
            Request::Malformed => build_response(&Value::Null, Err(RpcError::new(-32700, "Parse error"))),
            Request::Single(call) => respond_to(call),
            Request::Batch(calls) => calls.iter().map(respond_to).collect(),
        }
    }
}

fn build_response(id: &Value, outcome: RpcResult) -> Value {
    match outcome {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err(RpcError { code, message, data }) => {
            let mut error = json!({ "code": code, "message": message });
            if let Some(data) = data {
                error["data"] = *data;
            }
            json!({ "jsonrpc": "2.0", "id": id, "error": error })
        }
    }
}

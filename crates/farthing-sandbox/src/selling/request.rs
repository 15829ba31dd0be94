//! The request that a seller handles.

use std::collections::HashMap;
use std::str::FromStr;

use axum::body::Bytes;
use axum::extract::{ConnectInfo, FromRequest, Query, Request};
use axum::http::header::{AsHeaderName, HOST};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use serde_json::Value;

use super::ErrorResponse;
use crate::server::ConnectionHandle;

pub struct SellerRequest {
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub connection: ConnectionHandle,
    pub uri: Uri,
    /// Only over MCP.
    pub call: Option<ToolCall>,
    query: HashMap<String, String>,
}

pub struct ToolCall {
    pub tool: &'static str,
    pub meta: Value,
}

type Extractors = (Method, Uri, HeaderMap, Query<HashMap<String, String>>, ConnectInfo<ConnectionHandle>, Bytes);

impl<S: Send + Sync> FromRequest<S> for SellerRequest {
    type Rejection = <Extractors as FromRequest<S>>::Rejection;

    async fn from_request(request: Request, state: &S) -> Result<SellerRequest, Self::Rejection> {
        let (method, uri, headers, Query(query), ConnectInfo(connection), body) =
            Extractors::from_request(request, state).await?;
        Ok(SellerRequest { method, headers, body, connection, uri, query, call: None })
    }
}

impl SellerRequest {
    /// Converts this request to a `tools/call` with `params`. String arguments fill in missing query parameters.
    pub fn with_tool_call(mut self, tool: &'static str, params: &Value) -> SellerRequest {
        for (name, value) in params["arguments"].as_object().into_iter().flatten() {
            if let Some(text) = value.as_str() {
                self.query.entry(name.clone()).or_insert_with(|| text.to_owned());
            }
        }
        SellerRequest { call: Some(ToolCall { tool, meta: params["_meta"].clone() }), ..self }
    }

    /// The URL that the buyer requested.
    pub fn url(&self) -> String {
        format!("http://{}{}", self.host(), self.uri)
    }

    pub fn host(&self) -> &str {
        self.header(HOST).unwrap_or_default()
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The query parameter `name`, if present. A parse failure is a 400.
    pub fn get_param<T: FromStr>(&self, name: &str) -> Result<Option<T>, ErrorResponse> {
        self.get_param_with(name, |text| text.parse().ok())
    }

    /// Like [`SellerRequest::get_param`], with a custom `parse` function.
    pub fn get_param_with<T>(&self, name: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, ErrorResponse> {
        let invalid = || ErrorResponse::new(StatusCode::BAD_REQUEST, &format!("the parameter {name} is not valid"));
        self.query.get(name).map(|text| parse(text).ok_or_else(invalid)).transpose()
    }
}

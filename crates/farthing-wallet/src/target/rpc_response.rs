//! An MCP server's response to one request. It may have been paid for, so it is kept as written wherever reading it
//! would change it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use farthing_core::outcome::Rejection;
use farthing_http::{RequestCredentials, get_root_cause, read_up_to};
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
use reqwest::Response;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use sse_stream::SseStream;

use crate::response::{parse_lossless_json, too_large_error};
use crate::{Agent, MAX_RESPONSE_BYTES, Request};

const JSON: &str = "application/json";
const MAX_RESUMPTIONS: usize = 120;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
pub(super) struct RpcResponse {
    result: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
struct ResultFields {
    #[serde(default, rename = "isError")]
    is_error: Value,
    #[serde(default, rename = "_meta")]
    meta: Value,
}

/// Where a stream of events has got to.
#[derive(Default)]
struct Position {
    last_event: Option<HeaderValue>,
    retry_ms: Option<u64>,
}

impl RpcResponse {
    /// Reads the body or its events. A server may close the stream and expect it to be resumed, which runs nothing again.
    pub async fn read(agent: &Agent, connection: &Request, mut response: Response) -> Result<Self, Rejection> {
        let missing = || farthing_http::unreachable_error(&connection.url, "its reply holds no MCP result");
        if !response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            let mut body = Vec::new();
            let read = read_up_to(&mut response, &mut body, MAX_RESPONSE_BYTES).await;
            let has_ended =
                read.map_err(|error| farthing_http::unreachable_error(&connection.url, &get_root_cause(&error)))?;
            return if has_ended { Self::parse(&body).ok_or_else(missing) } else { Err(too_large_error()) };
        }
        let mut position = Position::default();
        for _ in 0..MAX_RESUMPTIONS {
            if let Some(message) = Self::read_from_events(response, &mut position).await? {
                return Ok(message);
            }
            let mut resume = Request { method: Method::GET, ..connection.clone() };
            resume.headers.insert("last-event-id", position.last_event.clone().ok_or_else(missing)?);
            tokio::time::sleep(Duration::from_millis(position.retry_ms.unwrap_or(1000)).min(MAX_RETRY_DELAY)).await;
            let resumed = agent
                .wallet()
                .sellers
                .send_without_redirects(&resume, RequestCredentials::default())
                .await
                .map_err(|failure| failure.rejection)?;
            response = Some(resumed.response).filter(|response| response.status().is_success()).ok_or_else(missing)?;
        }
        Err(missing())
    }

    /// Nothing, if the stream ends or breaks first.
    async fn read_from_events(response: Response, position: &mut Position) -> Result<Option<Self>, Rejection> {
        let chunks =
            stream::try_unfold((response, 0), async |(mut response, size): (Response, usize)| {
                match response.chunk().await.ok().flatten() {
                    Some(chunk) if size + chunk.len() > MAX_RESPONSE_BYTES => Err(too_large_error()),
                    chunk => Ok(chunk.map(|chunk| (chunk.clone(), (response, size + chunk.len())))),
                }
            });
        let mut events = std::pin::pin!(SseStream::from_bytes_stream(chunks));
        while let Some(event) = events.next().await {
            let event = match event {
                Ok(event) => event,
                Err(sse_stream::Error::Body(_)) => return Err(too_large_error()),
                Err(_) => break,
            };
            position.last_event = event.id.and_then(|id| id.try_into().ok()).or(position.last_event.take());
            position.retry_ms = event.retry.or(position.retry_ms);
            if let Some(message) = event.data.and_then(|data| Self::parse(data.as_bytes())) {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }

    fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(json).ok().filter(|message| message.result.is_some() || message.error.is_some())
    }

    /// For looking into. Large numbers are rounded, and a part that is not Unicode is null.
    pub fn json(&self) -> Value {
        let read = |part: &Option<Box<RawValue>>| {
            part.as_ref().and_then(|part| serde_json::from_str::<Value>(part.get()).ok())
        };
        serde_json::json!({ "result": read(&self.result), "error": read(&self.error) })
    }

    fn parse_fields(&self) -> ResultFields {
        self.result.as_ref().and_then(|result| serde_json::from_str(result.get()).ok()).unwrap_or_default()
    }

    pub fn meta(&self) -> Value {
        self.parse_fields().meta
    }

    pub fn is_error(&self) -> bool {
        self.result.is_none() || self.parse_fields().is_error == true
    }

    /// Its content type and bytes, in the plainest form that loses nothing.
    pub fn content(&self) -> (String, Vec<u8>) {
        let written = self.result.as_ref().or(self.error.as_ref()).map_or("", |part| part.get());
        parse_lossless_json(written)
            .and_then(|result| extract_plain_content(&result))
            .unwrap_or_else(|| (JSON.into(), written.into()))
    }
}

fn extract_plain_content(result: &Value) -> Option<(String, Vec<u8>)> {
    let blocks = result["content"].as_array().map_or(&[][..], Vec::as_slice);
    let text = if let [block] = blocks { block["text"].as_str() } else { None };
    let text_as_json = text.and_then(|text| serde_json::from_str::<Value>(text).ok());
    match (result.get("structuredContent"), text, blocks) {
        (Some(structured), _, []) => Some((JSON.into(), structured.to_string().into())),
        (structured, Some(text), _)
            if structured.is_none_or(|structured| text_as_json.as_ref() == Some(structured)) =>
        {
            Some((if text_as_json.is_some() { JSON } else { "text/plain; charset=utf-8" }.into(), text.into()))
        }
        (None, None, [block]) => {
            Some((block["mimeType"].as_str()?.into(), BASE64_STANDARD.decode(block["data"].as_str()?).ok()?))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_that_reading_would_change_is_kept_as_written() {
        let cases = [
            (r#"{"content":[{"type":"text","text":"hi"}]}"#, Some("hi")),
            (r#"{"content":[{"type":"text","text":"cut \ud83d"}]}"#, None),
            (r#"{"structuredContent":{"wei":1234567890123456789012}}"#, None),
        ];
        for (result, plain) in cases {
            let message = RpcResponse::parse(format!(r#"{{"id":1,"result":{result}}}"#).as_bytes()).unwrap();
            assert_eq!((message.is_error(), message.content().1), (false, plain.unwrap_or(result).into()));
        }
    }
}

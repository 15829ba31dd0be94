//! Streams a response body into the store. If the store fails, the rest is buffered in memory, since a paid response
//! cannot be fetched again.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use farthing_core::text::to_single_line;
use farthing_http::{get_root_cause, read_up_to};
use farthing_protocol::redaction::SecretMask;
use farthing_store::clock::RESPONSE_ID_PREFIX;
use farthing_store::responses::ResponseRecord;
use farthing_store::{Db, Durability, responses};
use http::header::CONTENT_TYPE;
use reqwest::Response;

use super::{FREE_RESPONSE_LIFETIME, MAX_RESPONSE_BYTES, PART_BYTES, StoredResponse, too_large_error};
use crate::{Account, Agent, Result};

const MAX_CONTENT_TYPE_CHARS: usize = 200;
/// How long the seller's connection is left unread while a part waits for the store.
const PART_WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// What a downloaded response is stored under.
#[derive(Clone, Copy)]
pub(crate) struct DownloadOptions<'a> {
    pub resource: &'a str,
    pub mask: Option<&'a SecretMask>,
}

/// The parts of a response after its first. Dropping it deletes the stored ones, unless the response has been completed.
pub(crate) struct Download {
    account: Account,
    response_id: String,
    /// The parts that the store did not accept, by number.
    pub(super) buffered_parts: BTreeMap<usize, Bytes>,
}

/// Reads a body to its end. The response is incomplete in the store until it is passed to [`StoredResponse::store`].
pub(crate) async fn download(
    agent: &Agent,
    options: DownloadOptions<'_>,
    mut response: Response,
) -> Result<StoredResponse> {
    let (DownloadOptions { resource, mask }, clock) = (options, &agent.wallet().clock);
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let content_type = content_type.map(|text| mask.map_or(text.into(), |mask| mask.apply_to_text(text.into())));
    let mut record = ResponseRecord {
        id: clock.new_id(RESPONSE_ID_PREFIX, clock.now()),
        agent: agent.name.to_string(),
        resource: resource.to_owned(),
        status: response.status().as_u16(),
        content_type: content_type.map(|text| to_single_line(&text, MAX_CONTENT_TYPE_CHARS)),
        size: 0,
        head: Vec::new(),
    };
    let (mut buffer, mut download, mut has_ended) = (BytesMut::new(), None, false);
    // Reading past the end of a part shows a secret that straddles two.
    let read_size = PART_BYTES + mask.map_or(0, SecretMask::get_length);
    for number in 0.. {
        if !has_ended {
            let read = read_up_to(&mut response, &mut buffer, read_size).await;
            has_ended =
                read.map_err(|error| farthing_http::unreachable_error(response.url(), &get_root_cause(&error)))?;
        }
        let remaining_size = response.content_length().unwrap_or(0);
        if remaining_size.saturating_add((record.size + buffer.len()) as u64) > MAX_RESPONSE_BYTES as u64 {
            return Err(too_large_error().into());
        }
        if let Some(mask) = mask {
            let end = buffer.len().min(read_size);
            mask.apply(&mut buffer[..end]);
        }
        let part = buffer.split_to(buffer.len().min(PART_BYTES)).freeze();
        record.size += part.len();
        if number == 0 {
            record.head = part.to_vec();
        } else {
            download.get_or_insert_with(|| Download::new(agent, &record)).add_part(&record, number, part).await;
        }
        if has_ended && buffer.is_empty() {
            break;
        }
    }
    Ok(StoredResponse { download: download.map(Arc::new), record })
}

/// [`download`], for content that has arrived whole inside another message.
pub(crate) async fn store_content(
    agent: &Agent,
    options: DownloadOptions<'_>,
    content_type: &str,
    bytes: Vec<u8>,
) -> Result<StoredResponse> {
    let mut response = http::Response::new(bytes);
    response.headers_mut().extend(content_type.parse().map(|value: http::HeaderValue| (CONTENT_TYPE, value)));
    download(agent, options, response.into()).await
}

impl Download {
    fn new(agent: &Agent, record: &ResponseRecord) -> Self {
        Self { account: agent.account.clone(), response_id: record.id.clone(), buffered_parts: BTreeMap::new() }
    }

    async fn add_part(&mut self, record: &ResponseRecord, number: usize, part: Bytes) {
        let (wallet, account) = (&self.account.wallet, self.account.id);
        let (id, bytes, expires_at) = (record.id.clone(), part.clone(), wallet.now() + FREE_RESPONSE_LIFETIME);
        let new_record = (number == 1).then(|| record.clone());
        let put = move |db: &mut dyn Db| {
            new_record.map(|record| responses::put_incomplete(db, account, &record, expires_at)).transpose()?;
            responses::put_part(db, &id, number, &bytes)
        };
        let write = tokio::time::timeout(PART_WRITE_TIMEOUT, wallet.store.write(Durability::Buffered, put));
        if !self.buffered_parts.is_empty() || write.await != Ok(Ok(())) {
            self.buffered_parts.insert(number, part);
        }
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        let (account, id) = (self.account.clone(), std::mem::take(&mut self.response_id));
        // Without a runtime, or if this write fails, the parts are deleted when they expire.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let delete = async move {
            let account_id = account.id;
            account
                .wallet
                .store
                .write(Durability::Buffered, move |db| responses::delete_incomplete(db, account_id, &id))
                .await
        };
        self.account.wallet.tasks.spawn_on(delete, &runtime);
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Download").field("answer_id", &self.response_id).finish_non_exhaustive()
    }
}

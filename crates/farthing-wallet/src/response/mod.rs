//! A seller's response: downloaded into the store, and read back from it.

mod download;
mod page;

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::time::Duration;

use farthing_core::outcome::Rejection;
use farthing_core::time::DAY;
use farthing_core::{Reason, Timestamp};
use farthing_store::accounts::AccountId;
use farthing_store::responses::ResponseRecord;
use farthing_store::{self as store, Db, Store, responses};

use self::download::Download;
pub(crate) use self::download::{DownloadOptions, download, store_content};
pub use self::page::{Media, PAGE_BYTES};
pub(crate) use self::page::{Page, parse_lossless_json};
use crate::Result;

/// After decompression.
pub const MAX_RESPONSE_BYTES: usize = 32 << 20;
/// Part of the stored format: offsets are turned into part numbers by it.
const PART_BYTES: usize = 128 << 10;
pub(crate) const FREE_RESPONSE_LIFETIME: Duration = DAY;

/// A response whose first part is in memory. The others, if any, are in the store.
#[derive(Clone, Debug)]
pub struct StoredResponse {
    record: ResponseRecord,
    /// Set on a response of several parts that this process has just downloaded.
    download: Option<Arc<Download>>,
}

impl From<ResponseRecord> for StoredResponse {
    fn from(record: ResponseRecord) -> Self {
        Self { record, download: None }
    }
}

impl Deref for StoredResponse {
    type Target = ResponseRecord;

    fn deref(&self) -> &ResponseRecord {
        &self.record
    }
}

impl StoredResponse {
    /// The bytes in `range` that the response has.
    pub(crate) async fn read(&self, store: &Store, range: Range<usize>) -> Result<Vec<u8>> {
        let (mut offset, end) = (range.start, range.end.min(self.size));
        let mut bytes = Vec::with_capacity(end.saturating_sub(offset));
        while offset < end {
            let (number, id) = (offset / PART_BYTES, self.id.clone());
            let buffered = self.download.as_ref().and_then(|download| download.buffered_parts.get(&number));
            let part: &[u8] = match buffered {
                _ if number == 0 => &self.head,
                Some(part) => part,
                None => &store.read(move |db| responses::get_part(db, &id, number)).await?.unwrap_or_default(),
            };
            let requested = part.get(offset % PART_BYTES..(end - number * PART_BYTES).min(PART_BYTES));
            let requested = requested
                .ok_or_else(|| Rejection::new(Reason::NotFound, "The answer was pruned while it was being read."))?;
            bytes.extend_from_slice(requested);
            offset += requested.len();
        }
        Ok(bytes)
    }

    /// Completes it in the store, with the parts that are still in memory. Without `expires_at` it is kept until it is pruned.
    pub(crate) fn store(
        &self,
        db: &mut dyn Db,
        account: AccountId,
        expires_at: Option<Timestamp>,
    ) -> store::Result<()> {
        responses::put(db, account, &self.record, expires_at)?;
        let mut parts = self.download.iter().flat_map(|download| &download.buffered_parts);
        parts.try_for_each(|(number, bytes)| responses::put_part(db, &self.id, *number, bytes))
    }
}

pub(crate) fn too_large_error() -> Rejection {
    Rejection::new(Reason::TooLarge, "The answer is over 32 MiB, and was cut off. Ask for less.")
}

//! Fetches a catalogue's pages sequentially, with size and time limits.

use std::time::Duration;

use farthing_http::{Clients, get_root_cause, read_retry_after, read_up_to};
use farthing_protocol::bazaar::Page;
use http::StatusCode;
use tokio::time::sleep;
use url::Url;

/// The page size of the public catalogues. The specification guarantees a tenth of it.
const MAX_PAGE_SIZE: usize = 1000;
const PAGE_SIZE_DIVISOR: usize = 10;
const MAX_PAGE_BYTES: usize = 32 << 20;
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);
const CHECK_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_RETRIES: u32 = 3;
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(100);
/// A longer `Retry-After` defers the catalogue to a later sync.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

/// Why a page fetch failed. The message follows "The catalogue", and quotes neither the URL nor the response.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("cannot be reached ({0})")]
    Unreachable(String),
    #[error("does not answer in time")]
    Slow,
    #[error("answers with HTTP {}", status.as_u16())]
    Status { status: StatusCode, retry_after: Option<Duration> },
    #[error("sends pages of over {} MiB", MAX_PAGE_BYTES >> 20)]
    TooLarge,
    #[error("answers with something other than listings")]
    NotAPage,
}

impl FetchError {
    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Status { retry_after, .. } = self { *retry_after } else { None }
    }

    fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable(_) => true,
            Self::Status { status, .. } => status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS,
            Self::Slow | Self::TooLarge | Self::NotAPage => false,
        }
    }

    fn may_be_page_size_error(&self, page_size: usize) -> bool {
        match self {
            Self::TooLarge => page_size > 1,
            Self::Status { status, .. } => page_size == MAX_PAGE_SIZE && matches!(status.as_u16(), 400 | 413 | 422),
            Self::Unreachable(_) | Self::Slow | Self::NotAPage => false,
        }
    }
}

impl From<reqwest::Error> for FetchError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() { Self::Slow } else { Self::Unreachable(get_root_cause(&error)) }
    }
}

/// Requests one listing from the catalogue at `base_url`.
pub async fn check_catalogue(base_url: &Url) -> Result<(), FetchError> {
    let (http, url) = (Clients::new(|builder| builder), build_listings_url(base_url));
    let mut fetcher = Fetcher { page_size: 1, ..Fetcher::new(&http, &url) };
    tokio::time::timeout(CHECK_TIMEOUT, fetcher.request_page(0)).await.map_err(|_| FetchError::Slow)?.map(drop)
}

pub(crate) fn build_listings_url(base_url: &Url) -> Url {
    let mut url = base_url.clone();
    url.set_path(&format!("{}/discovery/resources", base_url.path().trim_end_matches('/')));
    url
}

pub(super) struct Fetcher<'a> {
    http: &'a Clients,
    url: &'a Url,
    page_size: usize,
    pub bytes_read: usize,
}

impl<'a> Fetcher<'a> {
    pub fn new(http: &'a Clients, url: &'a Url) -> Self {
        Self { http, url, page_size: MAX_PAGE_SIZE, bytes_read: 0 }
    }

    pub async fn page(&mut self, offset: u64) -> Result<Page, FetchError> {
        let mut retries = 0;
        loop {
            match self.request_page(offset).await {
                Err(fault) if fault.may_be_page_size_error(self.page_size) => self.page_size /= PAGE_SIZE_DIVISOR,
                Err(fault) if fault.is_transient() && retries < MAX_RETRIES => {
                    let delay = fault.retry_after().unwrap_or_default().max(INITIAL_RETRY_DELAY * (1 << retries));
                    if delay > MAX_RETRY_DELAY {
                        return Err(fault);
                    }
                    sleep(delay).await;
                    retries += 1;
                }
                ended => return ended,
            }
        }
    }

    async fn request_page(&mut self, offset: u64) -> Result<Page, FetchError> {
        let mut url = self.url.clone();
        url.query_pairs_mut()
            .append_pair("limit", &self.page_size.to_string())
            .append_pair("offset", &offset.to_string());
        let client = self.http.for_url(&url).map_err(FetchError::Unreachable)?;
        let mut response = client.get(url).timeout(PAGE_TIMEOUT).send().await?;
        if !response.status().is_success() {
            return Err(FetchError::Status { status: response.status(), retry_after: read_retry_after(&response) });
        }
        let mut body = Vec::new();
        let is_complete = read_up_to(&mut response, &mut body, MAX_PAGE_BYTES).await?;
        self.bytes_read += body.len();
        if !is_complete {
            return Err(FetchError::TooLarge);
        }
        tokio::task::spawn_blocking(move || Page::parse(&body)).await.ok().flatten().ok_or(FetchError::NotAPage)
    }
}

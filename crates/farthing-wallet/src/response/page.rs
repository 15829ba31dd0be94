//! Cuts a response into pages that fit an agent's context, losing nothing.

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::{DecoderResult, Encoding, UTF_8};
use farthing_store::Store;
use mime::Mime;
use serde_json::Value;

use super::StoredResponse;
use crate::Result;

/// The most that one result holds of a response.
pub const PAGE_BYTES: usize = 24_000;
/// More than any character set needs to fill a page, so that a page ends between characters.
const SOURCE_BYTES: usize = 2 * PAGE_BYTES + 8;
const BINARY_PAGE_BYTES: usize = PAGE_BYTES / 4 * 3;
/// In base64 this stays under the 5 MB that models take.
const MAX_MEDIA_BYTES: usize = 3 << 20;
/// Above this, a float has lost digits of the whole number that it was read from.
const LARGEST_EXACT_FLOAT: f64 = 9_007_199_254_740_992.0;

/// An image or a sound, whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Media {
    pub mime_type: String,
    pub base64: String,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Page {
    pub result: Option<Value>,
    pub is_base64: bool,
    pub media: Option<Media>,
    pub next_offset: Option<usize>,
}

impl Page {
    pub async fn of(response: &StoredResponse, store: &Store, offset: usize) -> Result<Self> {
        let mime: Option<Mime> = response.content_type.as_deref().and_then(|text| text.parse().ok());
        if let Some(mime) =
            mime.as_ref().filter(|mime| is_media(mime) && offset == 0 && (1..=MAX_MEDIA_BYTES).contains(&response.size))
        {
            let base64 = BASE64_STANDARD.encode(response.read(store, 0..response.size).await?);
            return Ok(Self { media: Some(Media { mime_type: mime.essence_str().into(), base64 }), ..Self::default() });
        }
        let source = response.read(store, offset..offset.saturating_add(SOURCE_BYTES)).await?;
        Ok(Self::cut(&source, mime.as_ref(), offset, response.size))
    }

    /// The page at the start of `source`, which lies at `offset` in a response of `size` bytes.
    fn cut(source: &[u8], mime: Option<&Mime>, offset: usize, size: usize) -> Self {
        let charset = mime.and_then(|mime| Encoding::for_label(mime.get_param(mime::CHARSET)?.as_str().as_bytes()));
        let mut text = String::with_capacity(PAGE_BYTES.min(3 * source.len() + 4));
        let mut decoder = charset.unwrap_or(UTF_8).new_decoder_without_bom_handling();
        let (decoded, read) =
            decoder.decode_to_string_without_replacement(source, &mut text, offset + source.len() >= size);
        let is_base64 = matches!(decoded, DecoderResult::Malformed(..));
        let read = if is_base64 { source.len().min(BINARY_PAGE_BYTES) } else { read };
        let next_offset = Some(offset + read).filter(|next| *next < size);
        let result = if is_base64 {
            BASE64_STANDARD.encode(&source[..read]).into()
        } else {
            let is_whole = offset == 0 && next_offset.is_none();
            (is_whole && mime.is_none_or(is_json))
                .then(|| parse_lossless_json(&text))
                .flatten()
                .unwrap_or(Value::String(text))
        };
        Self { result: Some(result), is_base64, media: None, next_offset }
    }
}

/// SVG is text, and hosts refuse it as an image.
fn is_media(mime: &Mime) -> bool {
    matches!(mime.type_(), mime::IMAGE | mime::AUDIO) && mime.suffix() != Some(mime::XML)
}

fn is_json(mime: &Mime) -> bool {
    mime.subtype() == mime::JSON || mime.suffix() == Some(mime::JSON)
}

/// The text as JSON, unless that would round a number such as a token balance.
pub(crate) fn parse_lossless_json(text: &str) -> Option<Value> {
    fn is_exact(value: &Value) -> bool {
        match value {
            Value::Number(number) => {
                !number.is_f64() || number.as_f64().is_some_and(|float| float.abs() < LARGEST_EXACT_FLOAT)
            }
            Value::Array(items) => items.iter().all(is_exact),
            Value::Object(fields) => fields.values().all(is_exact),
            _ => true,
        }
    }
    serde_json::from_str(text.trim_start_matches('\u{feff}')).ok().filter(is_exact)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pages(bytes: &[u8], content_type: &str) -> Vec<Page> {
        let cut = |offset: usize| {
            let source = &bytes[offset..bytes.len().min(offset + SOURCE_BYTES)];
            Page::cut(source, content_type.parse().ok().as_ref(), offset, bytes.len())
        };
        std::iter::successors(Some(cut(0)), |page| page.next_offset.map(cut)).collect()
    }

    fn texts(pages: &[Page]) -> Vec<&str> {
        let texts: Vec<&str> = pages.iter().map(|page| page.result.as_ref().unwrap().as_str().unwrap()).collect();
        assert!(texts.iter().all(|text| text.len() <= PAGE_BYTES));
        texts
    }

    #[test]
    fn pages_end_between_characters_in_any_declared_character_set() {
        for shift in 0..4 {
            let text = "x".repeat(shift) + &"天気🌦é".repeat(9000);
            let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert_eq!(texts(&pages(text.as_bytes(), "text/plain")).concat(), text);
            assert_eq!(texts(&pages(&utf16, "text/plain; charset=utf-16le")).concat(), text);
        }
        assert_eq!(texts(&pages(&[0xe9; 30_000], "text/csv; charset=ISO-8859-1")).concat(), "é".repeat(30_000));
    }

    #[test]
    fn bytes_that_are_no_text_come_in_base64() {
        let bytes: Vec<u8> = (0..=255).cycle().take(50_000).collect();
        let pages = pages(&bytes, "application/pdf");
        assert!(pages.iter().all(|page| page.is_base64));
        assert_eq!(BASE64_STANDARD.decode(texts(&pages).concat()).unwrap(), bytes);
    }

    #[test]
    fn json_that_fits_is_json_unless_that_would_round_it() {
        let result = |text: &str, content_type| pages(text.as_bytes(), content_type).remove(0).result.unwrap();
        assert_eq!(result(r#"{"a":1.5}"#, "application/geo+json"), json!({ "a": 1.5 }));
        assert_eq!(result("42", "text/plain"), json!("42"));
        assert_eq!(result("[100000000000000000000001]", "application/json"), json!("[100000000000000000000001]"));
        assert_eq!(result("", "application/json"), json!(""));
    }
}

//! A full-text index of the listings. It is written once and then only read, from mapped files.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use farthing_core::{Network, Usdc};
use farthing_protocol::bazaar::Listing;
use tantivy::indexer::NoMergePolicy;
use tantivy::query::{BooleanQuery, EnableScoring, Query};
use tantivy::schema::{FAST, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, RemoveLongFilter, SimpleTokenizer, Stemmer, StopWordFilter, TextAnalyzer,
};
use tantivy::{IndexWriter, ReloadPolicy, Result, Searcher, TantivyDocument, TantivyError, Term};
use url::{Position, Url};

use super::ServiceType;

/// Raise it whenever the same listings would be indexed differently.
pub(super) const FORMAT: u32 = 1;

const WORDS: &str = "words";
const SERVICE: &str = "service";
const HOST: &str = "host";
const IS_MCP: &str = "is_mcp";
const ANALYZER: &str = "english";
/// Stop words: agents query in sentences, and these are rare enough in listings to outweigh the relevant terms.
const STOP_WORDS: [&str; 12] = ["can", "do", "from", "how", "i", "me", "my", "need", "want", "what", "which", "you"];
const MAX_WORD_BYTES: usize = 64;
const MAX_QUERY_WORDS: usize = 24;
const WRITER_BYTES: usize = 32 << 20;

/// The constraints on a match.
#[derive(Clone)]
pub(super) struct Filter {
    pub kind: Option<ServiceType>,
    pub networks: Vec<&'static Network>,
    pub max_price: Usdc,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Match {
    pub service: i64,
    /// Hosts are numbered from zero.
    pub host: usize,
    /// BM25.
    pub score: f32,
    pub price: Usdc,
}

/// An index that is being written. Each network has a column of prices, under its name.
pub(super) struct IndexBuilder<'a> {
    writer: IndexWriter,
    schema: Schema,
    networks: &'a [&'static Network],
    hosts: HashMap<String, u64>,
}

impl<'a> IndexBuilder<'a> {
    pub fn create(directory: &Path, networks: &'a [&'static Network]) -> Result<Self> {
        let mut schema = Schema::builder();
        let words = TextFieldIndexing::default().set_tokenizer(ANALYZER).set_index_option(IndexRecordOption::WithFreqs);
        schema.add_text_field(WORDS, TextOptions::default().set_indexing_options(words));
        schema.add_i64_field(SERVICE, FAST);
        schema.add_bool_field(IS_MCP, FAST);
        for column in networks.iter().map(|network| network.name).chain([HOST]) {
            schema.add_u64_field(column, FAST);
        }
        let index = tantivy::Index::create_in_dir(directory, schema.build())?;
        index.tokenizers().register(ANALYZER, analyzer());
        let writer = index.writer_with_num_threads(1, WRITER_BYTES)?;
        writer.set_merge_policy(Box::new(NoMergePolicy));
        Ok(Self { writer, schema: index.schema(), networks, hosts: HashMap::new() })
    }

    pub fn add(&mut self, service: i64, listing: &Listing) -> Result<()> {
        let mut document = TantivyDocument::new();
        for network in self.networks {
            if let Some(price) = listing.get_price(network) {
                document.add_u64(self.schema.get_field(network.name)?, price.atomic());
            }
        }
        let next_host = self.hosts.len() as u64;
        let host = *self.hosts.entry(get_host_key(&listing.resource).to_owned()).or_insert(next_host);
        document.add_u64(self.schema.get_field(HOST)?, host);
        document.add_i64(self.schema.get_field(SERVICE)?, service);
        document.add_bool(self.schema.get_field(IS_MCP)?, listing.is_mcp);

        let address = &listing.resource[Position::BeforeHost..Position::AfterPath];
        let labels = listing.tags.iter().chain(&listing.tool_name).map(String::as_str);
        for text in labels.chain([&listing.name, &listing.description, address]) {
            document.add_text(self.schema.get_field(WORDS)?, text);
        }
        // Many listings say what they do only in a name such as `getTokenPrice`.
        for identifier in [listing.resource.path(), listing.tool_name.as_deref().unwrap_or_default()] {
            document.add_text(self.schema.get_field(WORDS)?, split_camel_case_words(identifier));
        }
        self.writer.add_document(document).map(drop)
    }

    pub fn finish(mut self) -> Result<()> {
        self.writer.commit()?;
        self.writer.wait_merging_threads()
    }
}

pub(super) struct Index(Searcher);

impl Index {
    pub fn open(directory: &Path) -> Result<Self> {
        let index = tantivy::Index::open_in_dir(directory)?;
        if !index.validate_checksum()?.is_empty() {
            return Err(TantivyError::InternalError("the index is damaged".into()));
        }
        Ok(Self(index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?.searcher()))
    }

    /// Every listing that passes `filter` and has any of the words. The query has no syntax.
    pub fn matches(&self, query: &str, filter: &Filter) -> Result<Vec<Match>> {
        let field = self.0.schema().get_field(WORDS)?;
        let mut terms = BTreeSet::new();
        analyzer().token_stream(query).process(&mut |word| {
            if terms.len() < MAX_QUERY_WORDS {
                terms.insert(Term::from_field_text(field, &word.text));
            }
        });
        let query = BooleanQuery::new_multiterms_query(terms.into_iter().collect());
        let weight = query.weight(EnableScoring::enabled_from_searcher(&self.0))?;

        let mut matches = Vec::new();
        for segment in self.0.segment_readers() {
            let columns = segment.fast_fields();
            let (services, hosts, is_mcp) = (columns.i64(SERVICE)?, columns.u64(HOST)?, columns.bool(IS_MCP)?);
            let prices: Vec<_> =
                filter.networks.iter().map(|network| columns.u64(network.name)).collect::<Result<_>>()?;
            let read = |document, score| {
                let price = Usdc::from_atomic(prices.iter().filter_map(|column| column.first(document)).min()?).ok()?;
                let is_of_kind = |kind| is_mcp.first(document) == Some(kind == ServiceType::Mcp);
                if price > filter.max_price || !filter.kind.is_none_or(is_of_kind) {
                    return None;
                }
                Some(Match {
                    service: services.first(document)?,
                    host: hosts.first(document)?.try_into().ok()?,
                    score,
                    price,
                })
            };
            weight.for_each(segment, &mut |document, score| matches.extend(read(document, score)))?;
        }
        Ok(matches)
    }
}

/// More ports do not make a public host several. Plain HTTP is the operator's own, where each port is a seller.
fn get_host_key(url: &Url) -> &str {
    if url.scheme() == "https" { url.host_str().unwrap_or_default().trim_end_matches('.') } else { url.authority() }
}

/// The parts of those words in `text` that are written in camel case.
fn split_camel_case_words(text: &str) -> String {
    let mut words = String::new();
    for word in text.split(|c: char| !c.is_ascii_alphanumeric()) {
        let parts: Vec<_> =
            word.as_bytes().chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase())).collect();
        if parts.len() > 1 {
            words.extend(parts.into_iter().flat_map(|part| part.iter().chain(b" ")).map(|byte| char::from(*byte)));
        }
    }
    words
}

fn analyzer() -> TextAnalyzer {
    TextAnalyzer::builder(SimpleTokenizer::default())
        .filter(RemoveLongFilter::limit(MAX_WORD_BYTES))
        .filter(LowerCaser)
        .filter(AsciiFoldingFilter)
        .filter(StopWordFilter::new(Language::English).unwrap_or_else(|| StopWordFilter::remove([])))
        .filter(StopWordFilter::remove(STOP_WORDS.map(String::from)))
        .filter(Stemmer::new(Language::English))
        .build()
}

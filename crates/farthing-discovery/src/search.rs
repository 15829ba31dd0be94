//! A search, from its arguments to its result.

use std::collections::HashMap;
use std::sync::Arc;

use farthing_core::outcome::Rejection;
use farthing_core::text::to_single_line;
use farthing_core::{Network, Usdc};
use farthing_protocol::bazaar::Listing;
use farthing_store::accounts::AccountId;
use farthing_store::listings::{self, SyncState};
use farthing_store::{Db, totals};
use tokio::time::Instant;
use wildmatch::WildMatchPattern;

use super::index::{Filter, Index};
use super::rank::{self, RankKey, Reputation};
use super::results::NOTICE;
use super::source::{Source, merge_listings};
use super::wait::WaitMode;
use super::{LIMITS, Search, SearchResults, Service, ServiceType, TrackRecord};
use crate::{Discovery, DiscoveryConfig, Result};

const MAX_QUERY_CHARS: usize = 1000;
/// How many matches beyond the limit are looked up, for the account's record to reorder.
const EXTRA_CANDIDATES: usize = 100;

impl Discovery {
    /// Searches the stored catalogues. Only a catalogue's first load is waited for, and within `config.wait`.
    pub async fn find_services(&self, account: AccountId, search: Search) -> Result<SearchResults> {
        self.find(account, search, WaitMode::ForFirstLoad).await
    }

    /// For a process that ends after the search: it waits for a refresh too, and tells `progress` the items read.
    pub async fn refresh_and_find(
        &self,
        account: AccountId,
        search: Search,
        mut progress: impl FnMut(u64) + Send,
    ) -> Result<SearchResults> {
        self.find(account, search, WaitMode::ForRefresh(&mut progress)).await
    }

    async fn find(&self, account: AccountId, search: Search, wait_mode: WaitMode<'_>) -> Result<SearchResults> {
        // Part of the timeout is reserved for the query itself.
        let deadline = Instant::now() + self.config.wait * 19 / 20;
        let filter = build_filter(&search, &self.config)?;
        let sources = Source::all(&self.config);
        let mut found = SearchResults {
            query: search.query,
            count: 0,
            partial: false,
            notice: None,
            services: Vec::new(),
            errors: Vec::new(),
        };
        if sources.is_empty() {
            found.errors.push("No catalogue is set. The owner can name one in FARTHING_DISCOVERY_URLS.".into());
            return Ok(found);
        }
        if filter.networks.is_empty() {
            found.errors.push("No such network is enabled. The owner can enable one in FARTHING_NETWORKS.".into());
            return Ok(found);
        }

        let sync_states = self.wait_for_catalogues(&sources, wait_mode).await?;
        let get_available = self.index(&sources, &sync_states, deadline).await?;
        found.partial = !get_available.is_current || sync_states.iter().any(|reading| !reading.is_loaded);
        found.errors.extend(sources.iter().zip(&sync_states).filter_map(describe_sync_problem));
        if !get_available.is_current {
            found.errors.push("Listings are still being indexed, so this result is partial. Search again soon.".into());
        }
        if let Some(index) = get_available.index {
            let select_candidates =
                self.select_candidates(index, &found.query, &filter, search.limit + EXTRA_CANDIDATES).await?;
            found.services = self.load_services(account, select_candidates, &sources, &filter, search.limit).await?;
        }
        found.count = found.services.len();
        found.notice = (found.count > 0).then_some(NOTICE);
        Ok(found)
    }

    async fn select_candidates(
        &self,
        index: Arc<Index>,
        query: &str,
        filter: &Filter,
        count: usize,
    ) -> Result<Vec<RankKey>> {
        let (discovery, query, filter) = (self.clone(), query.to_owned(), filter.clone());
        let work = tokio::task::spawn_blocking(move || {
            let matches = index.matches(&query, &filter).map_err(|error| discovery.index_error(error))?;
            Ok(rank::best(rank::rank_keys(&matches), count))
        });
        work.await.map_err(|panic| self.index_error(panic))?
    }

    /// The store is authoritative, so a listing that was changed or deleted after indexing is never returned stale.
    async fn load_services(
        &self,
        account: AccountId,
        select_candidates: Vec<RankKey>,
        sources: &[Source],
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Service>> {
        let config = &self.config;
        let read = move |db: &mut dyn Db| {
            select_candidates
                .into_iter()
                .map(|rank_key| Ok((rank_key, listings::list_for_service(db, rank_key.service)?)))
                .collect()
        };
        let stored: Vec<_> = self.workspace.store.read(read).await?;
        let described = |(rank_key, rows): (RankKey, Vec<_>)| {
            Some((rank_key, build_service(merge_listings(&rows, sources, config)?, filter, config)?))
        };
        let candidates: Vec<_> = stored.into_iter().filter_map(described).collect();
        let resources: Vec<String> = candidates.iter().map(|(_, service)| service.resource.clone()).collect();
        let read = move |db: &mut dyn Db| {
            resources.iter().map(|resource| totals::get_purchase_history(db, account, resource)).collect()
        };
        let records: Vec<_> = self.workspace.store.read(read).await?;

        let (mut rank_keys, mut services) = (Vec::new(), HashMap::new());
        for ((rank_key, service), record) in candidates.into_iter().zip(records) {
            rank_keys.push(rank_key.with(Reputation::of(&record), service.price_usd));
            services.insert(rank_key.service, Service { record: TrackRecord::of(&record), ..service });
        }
        Ok(rank::best(rank_keys.into_iter(), limit)
            .iter()
            .filter_map(|rank_key| services.remove(&rank_key.service))
            .collect())
    }
}

fn build_filter(search: &Search, config: &DiscoveryConfig) -> std::result::Result<Filter, Rejection> {
    if search.query.trim().is_empty() || search.query.chars().nth(MAX_QUERY_CHARS).is_some() {
        return Err(Rejection::invalid(
            "query",
            format!("expected a few keywords, of at most {MAX_QUERY_CHARS} characters"),
        ));
    }
    if !LIMITS.contains(&search.limit) {
        return Err(Rejection::invalid("limit", format!("expected {} to {}", LIMITS.start(), LIMITS.end())));
    }
    let pattern = search.network.as_deref().map(str::trim).filter(|pattern| !pattern.is_empty()).unwrap_or("*");
    if !pattern.contains(['*', ':']) && Network::find(pattern).is_none() {
        let why = format!(
            "{:?} is not a name such as base, a CAIP-2 id, or a glob such as solana:*",
            to_single_line(pattern, 40)
        );
        return Err(Rejection::invalid("network", why));
    }
    let is_selected = |network: &&Network| matches_glob(pattern, network.name) || matches_glob(pattern, network.id);
    let networks = get_enabled_networks(config).filter(is_selected).collect();
    Ok(Filter { kind: search.kind, networks, max_price: search.max_price.unwrap_or(Usdc::MAX) })
}

fn get_enabled_networks(config: &DiscoveryConfig) -> impl Iterator<Item = &'static Network> {
    config.networks.iter().copied()
}

/// Whether `name` matches `pattern`, ignoring ASCII case. `*` is the only wildcard.
fn matches_glob(pattern: &str, name: &str) -> bool {
    // NUL replaces `?` as the single-character wildcard, and is rejected because no name contains it.
    !pattern.contains('\0')
        && WildMatchPattern::<'*', '\0'>::new(&pattern.to_ascii_lowercase()).matches(&name.to_ascii_lowercase())
}

fn build_service(listing: Listing, filter: &Filter, config: &DiscoveryConfig) -> Option<Service> {
    let prices = filter.networks.iter().filter_map(|network| listing.get_price(network));
    Some(Service {
        price_usd: prices.min().filter(|price| *price <= filter.max_price)?,
        networks: get_enabled_networks(config)
            .filter(|network| listing.get_price(network).is_some())
            .map(|network| network.name)
            .collect(),
        resource: listing.resource.into(),
        kind: if listing.is_mcp { ServiceType::Mcp } else { ServiceType::Http },
        name: listing.name,
        description: listing.description,
        method: listing.method,
        tool_name: listing.tool_name,
        input: listing.input,
        record: None,
    })
}

fn describe_sync_problem((source, reading): (&Source, &SyncState)) -> Option<String> {
    let state = match &reading.problem {
        None if reading.is_loaded => return None,
        None => format!(
            "is still loading ({} items so far), so this result is partial. Search again soon",
            reading.next_offset
        ),
        Some(problem) if reading.is_loaded && reading.failures > 0 => {
            format!("{problem}, so its listings may be out of date")
        }
        Some(problem) => format!("{problem}, so listings may be missing"),
    };
    Some(format!("The catalogue at {} {state}.", source.name()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn glob_ignores_case_and_has_only_the_star_wildcard() {
        for pattern in ["base", "BASE", "*", "b*", "*se", "b*s*", "ba**se"] {
            assert!(matches_glob(pattern, "Base"), "{pattern}");
        }
        for pattern in ["", "bas", "b?se", "b\0se", "bas*ase", "*x*"] {
            assert!(!matches_glob(pattern, "Base"), "{pattern}");
        }
    }
}

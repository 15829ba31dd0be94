//! Settled payments, grouped by day, seller and service as they are written, so that no summary reads the ledger.

use farthing_core::payment::State;
use farthing_core::text::to_single_line;
use farthing_core::time::DAY;
use farthing_core::{Family, Payment, Timestamp, Usdc};
use serde::Serialize;
use url::{Position, Url};

use super::accounts::AccountId;
use super::sql::{Row, params};
use super::{Db, Result};

/// PostgreSQL cannot index a key much over 2,700 bytes.
const MAX_NAME_CHARS: usize = 600;

/// The totals of an account's settled payments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Total {
    pub paid: u64,
    /// Those of them that brought no response.
    pub undelivered: u64,
    pub spent_usd: Usdc,
}

/// What payments are grouped by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    Seller(String),
    Service(String),
}

impl Group {
    /// The seller at a URL, and the service there.
    pub fn from_resource(resource: &str) -> [Self; 2] {
        let url = Url::parse(resource).ok().filter(Url::has_host);
        let up_to = |end| to_single_line(url.as_ref().map_or(resource, |url| &url[..end]), MAX_NAME_CHARS);
        [Self::Seller(up_to(Position::AfterPort)), Self::Service(up_to(Position::AfterPath))]
    }

    fn get_key(&self) -> (&'static str, &str) {
        match self {
            Self::Seller(name) => ("seller", name),
            Self::Service(name) => ("service", name),
        }
    }
}

fn format_day_key(time: Timestamp) -> String {
    format!("{:06}", time.seconds() / DAY.as_secs())
}

fn format_buyer_key(agent: &str, family: Family, service: &str) -> String {
    format!("{agent} {family} {service}")
}

fn read_total(row: &mut Row<'_>) -> Result<Total> {
    Ok(Total { paid: row.take()?, undelivered: row.take()?, spent_usd: row.take()? })
}

/// Subtracts `before` from the totals and adds `after`.
pub(super) fn replace(db: &mut dyn Db, account: AccountId, before: Option<&Payment>, after: &Payment) -> Result<()> {
    let sql = "INSERT INTO totals (account, kind, name, testnet, paid, undelivered, spent) VALUES
                   ($1, 'day', $2, $5, $6, $7, $8), ($1, 'seller', $3, $5, $6, $7, $8), ($1, 'service', $4, $5, $6, $7, $8),
                   ($1, 'buyer', $9, $5, $6, $7, $8)
               ON CONFLICT (account, kind, name, testnet) DO UPDATE SET paid = totals.paid + excluded.paid,
                   undelivered = totals.undelivered + excluded.undelivered, spent = totals.spent + excluded.spent";
    let contribution = |payment: &Payment| {
        let day = format_day_key(payment.signed_at.unwrap_or(payment.key.created_at));
        (payment.state == State::Settled).then_some((
            day,
            payment.terms.network.testnet,
            payment.is_delivered(),
            payment.terms.amount,
        ))
    };
    let (old, new) = (before.and_then(contribution), contribution(after));
    if old == new {
        return Ok(());
    }
    let [seller, service] = Group::from_resource(&after.key.resource);
    let (seller, service) = (seller.get_key().1, service.get_key().1);
    let buyer = format_buyer_key(&after.key.agent, after.terms.network.family(), service);
    for (contribution, sign) in [(old, -1), (new, 1)] {
        let Some((day, testnet, is_delivered, amount)) = contribution else { continue };
        let (undelivered, spent) = (sign * i64::from(!is_delivered), sign * amount.atomic_i64());
        db.execute(sql, params![account, day, seller, service, testnet, sign, undelivered, spent, buyer])?;
    }
    Ok(())
}

/// On main and test networks together.
pub fn get_total(db: &mut dyn Db, account: AccountId, group: &Group) -> Result<Total> {
    let sql = "SELECT paid, undelivered, spent FROM totals WHERE account = $1 AND kind = $2 AND name = $3";
    let (kind, name) = group.get_key();
    Ok(db.all(sql, params![account, kind, name], read_total)?.into_iter().fold(Total::default(), |sum, part| Total {
        paid: sum.paid + part.paid,
        undelivered: sum.undelivered + part.undelivered,
        spent_usd: sum.spent_usd.saturating_add(part.spent_usd),
    }))
}

/// The kinds of chain on which `agent` has paid for the service at `resource`.
pub fn list_paid_families(db: &mut dyn Db, account: AccountId, agent: &str, resource: &str) -> Result<Vec<Family>> {
    let sql = "SELECT paid FROM totals WHERE account = $1 AND kind = 'buyer' AND name = $2 AND paid > 0 LIMIT 1";
    let [_, service] = Group::from_resource(resource);
    let mut families = Vec::new();
    for &family in Family::ALL {
        let name = format_buyer_key(agent, family, service.get_key().1);
        families.extend(db.value::<u64>(sql, params![account, name])?.map(|_| family));
    }
    Ok(families)
}

/// The sellers that were paid the most. A transfer is grouped under a CAIP-10 id, not an origin, and is left out.
pub fn list_top_sellers(
    db: &mut dyn Db,
    account: AccountId,
    testnet: bool,
    limit: usize,
) -> Result<Vec<(String, Total)>> {
    let sql = "SELECT name, paid, undelivered, spent FROM totals
               WHERE account = $1 AND kind = 'seller' AND testnet = $2 AND paid > 0 AND name LIKE '%://%'
               ORDER BY spent DESC, name LIMIT $3";
    db.all(sql, params![account, testnet, limit], |row| Ok((row.take()?, read_total(row)?)))
}

/// The start of each UTC day from that of `since` on which something was paid, oldest first.
pub fn list_by_day(
    db: &mut dyn Db,
    account: AccountId,
    testnet: bool,
    since: Timestamp,
) -> Result<Vec<(Timestamp, Total)>> {
    let sql = "SELECT CAST(name AS BIGINT) * 86400000, paid, undelivered, spent FROM totals
               WHERE account = $1 AND kind = 'day' AND name >= $2 AND testnet = $3 AND paid > 0 ORDER BY name";
    let first_day = format_day_key(since);
    db.all(sql, params![account, first_day, testnet], |row| Ok((row.take()?, read_total(row)?)))
}

/// The totals of an account's own purchases, at a URL and at all of its seller's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PurchaseHistory {
    pub service: Total,
    pub seller: Total,
}

pub fn get_purchase_history(db: &mut dyn Db, account: AccountId, resource: &str) -> Result<PurchaseHistory> {
    let [seller, service] = Group::from_resource(resource);
    Ok(PurchaseHistory { service: get_total(db, account, &service)?, seller: get_total(db, account, &seller)? })
}

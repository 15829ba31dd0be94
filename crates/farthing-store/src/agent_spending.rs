//! What each agent has recently spent outside the caps, on the owner's authority.

use std::collections::HashMap;

use farthing_core::limits::{Cap, Spent};
use farthing_core::time::{DAY, HOUR};
use farthing_core::{Network, Timestamp, Usdc};

use super::accounts::AccountId;
use super::sql::params;
use super::{Db, Result};

/// The pending and settled payments signed in the last hour and day, by agent name and `testnet`.
pub fn sum_uncapped_by_agent(
    db: &mut dyn Db,
    account: AccountId,
    now: Timestamp,
) -> Result<HashMap<(String, bool), Spent>> {
    let sql = "SELECT agent, network, CAST(SUM(CASE WHEN signed_at >= $2 THEN amount ELSE 0 END) AS BIGINT),
                   CAST(SUM(amount) AS BIGINT)
               FROM payments WHERE account = $1 AND authority <> 'caps' AND signed_at >= $3
                   AND state IN ('pending', 'settled')
               GROUP BY network, agent";
    let (hour_start, day_start) = (now - HOUR, now - DAY);
    let mut sums = HashMap::<_, Spent>::new();
    db.all(sql, params![account, hour_start, day_start], |row| {
        let sum = sums.entry((row.take::<String>()?, row.take::<&'static Network>()?.testnet)).or_default();
        sum.per_hour_usd = sum[Cap::PerHour].saturating_add(row.take::<Usdc>()?);
        sum.per_day_usd = sum[Cap::PerDay].saturating_add(row.take::<Usdc>()?);
        Ok(())
    })?;
    Ok(sums)
}

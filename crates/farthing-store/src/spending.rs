//! Rolling windows, exact to the second, from at most 150 rows however many payments they hold.

use farthing_core::limits::{Reservation, Spent, get_window_start};
use farthing_core::{Timestamp, Usdc};

use super::accounts::AccountId;
use super::sql::params;
use super::{Db, Result, StoreError};

/// Subtracts `old` from the sums and adds `new`, for the agent and for its account.
pub(super) fn replace(
    db: &mut dyn Db,
    account: AccountId,
    agent: &str,
    old: Option<Reservation>,
    new: Option<Reservation>,
) -> Result<()> {
    let sql = "INSERT INTO spending (account, agent, testnet, span_seconds, first_second, amount) VALUES
                   ($1, '', $3, 1, $5, $4), ($1, '', $3, 60, $6, $4), ($1, '', $3, 3600, $7, $4),
                   ($1, $2, $3, 1, $5, $4), ($1, $2, $3, 60, $6, $4), ($1, $2, $3, 3600, $7, $4)
               ON CONFLICT (account, agent, testnet, span_seconds, first_second)
               DO UPDATE SET amount = spending.amount + excluded.amount";
    for (reservation, sign) in [(old, -1), (new, 1)] {
        let Some(Reservation { amount, testnet, dated_second: second }) = reservation.filter(|_| old != new) else {
            continue;
        };
        let change = sign * amount.atomic_i64();
        db.execute(sql, params![account, agent, testnet, change, second, second / 60 * 60, second / 3600 * 3600])?;
    }
    Ok(())
}

/// What counts against the caps of `agent` on the test networks, or on the main ones.
pub fn get_spent(db: &mut dyn Db, account: AccountId, agent: &str, testnet: bool, now: Timestamp) -> Result<Spent> {
    // Seconds up to the first whole minute, minutes up to the first whole hour, and hours from there on.
    let sql = "SELECT CAST(COALESCE(SUM(amount), 0) AS BIGINT) FROM (
                   SELECT amount FROM spending WHERE account = $1 AND agent = $2 AND testnet = $3
                       AND span_seconds = 1 AND first_second >= $4 AND first_second < $5
                   UNION ALL SELECT amount FROM spending WHERE account = $1 AND agent = $2 AND testnet = $3
                       AND span_seconds = 60 AND first_second >= $5 AND first_second < $6
                   UNION ALL SELECT amount FROM spending WHERE account = $1 AND agent = $2 AND testnet = $3
                       AND span_seconds = 3600 AND first_second >= $6
               ) AS parts";
    Spent::try_from_fn(|cap| {
        let Some(window) = cap.window() else { return Ok(Usdc::ZERO) };
        let start = get_window_start(window, now);
        let (minute, hour) = (start.next_multiple_of(60), start.next_multiple_of(3600));
        db.value(sql, params![account, agent, testnet, start, minute, hour])?
            .ok_or_else(|| StoreError::Damaged("a sum is missing".into()))
    })
}

//! What an account's payments add up to.

use farthing_core::Timestamp;
use farthing_store::totals;

use crate::{Account, Result, Total};

const TOP_SELLERS: usize = 8;

/// Settled payments on the main networks, or on the test networks.
#[derive(Clone, Debug)]
pub struct Summary {
    /// The start of each UTC day on which something was paid, oldest first.
    pub days: Vec<(Timestamp, Total)>,
    /// Of all time, most paid first.
    pub top_sellers: Vec<(String, Total)>,
}

impl Account {
    pub async fn get_summary(&self, testnet: bool, since: Timestamp) -> Result<Summary> {
        let account = self.id;
        let read = move |db: &mut dyn farthing_store::Db| {
            let days = totals::list_by_day(db, account, testnet, since)?;
            Ok(Summary { days, top_sellers: totals::list_top_sellers(db, account, testnet, TOP_SELLERS)? })
        };
        Ok(self.wallet.store.read(read).await?)
    }
}

//! Compares the ledger with the chains. Money that left with no entry is how an owner learns of a leaked key.

use std::collections::HashMap;
use std::time::Duration;

use farthing_chain::{Chain, OutgoingTransfer};
use farthing_core::outcome::Rejection;
use farthing_core::payment::ConfirmationLevel;
use farthing_core::time::HOUR;
use farthing_core::{Network, Timestamp, Usdc};
use farthing_store::audit::{self, Charge};
use futures_util::future::try_join_all;
use serde::Serialize;

use crate::{Account, Result};

/// How far our clock and a chain's may differ.
const CLOCK_MARGIN: Duration = HOUR;

/// Is told how many steps of reading a network are done, and how many there are.
pub type Progress<'a> = &'a (dyn Fn(&'static Network, u64, u64) + Sync);

#[derive(Clone, Debug, Serialize)]
pub struct Audit {
    /// Every network was read in full, and no money left without an entry.
    pub clean: bool,
    pub since: Timestamp,
    pub networks: Vec<Coverage>,
    pub unrecorded: Vec<Unrecorded>,
    /// Why each of the other networks could not be read.
    pub errors: Vec<String>,
}

/// What was read of one network.
#[derive(Clone, Debug, Serialize)]
pub struct Coverage {
    pub network: &'static str,
    pub name: &'static str,
    pub address: String,
    /// The last block or slot.
    pub last_block: u64,
    /// What the wallet already held. If that is anything, it has a history from before.
    pub opening_usd: Usdc,
    pub transfers_out: usize,
}

/// Money that left with no entry.
#[derive(Clone, Debug, Serialize)]
pub struct Unrecorded {
    pub network: &'static str,
    pub transaction: String,
    pub block: u64,
    pub to: Option<String>,
    pub amount_usd: Usdc,
    pub amount_atomic: String,
    pub explorer_url: String,
}

type NetworkAudit = farthing_chain::Result<(Coverage, Vec<Unrecorded>)>;

impl Account {
    /// Reconciles, and then reads every enabled network since a time, or since before the account's first trace.
    pub async fn audit(&self, since: Option<Timestamp>, progress: Progress<'_>) -> Result<Audit> {
        let since = match since {
            Some(since) if since > self.wallet.now() => {
                return Err(Rejection::invalid("since", "it is in the future").into());
            }
            Some(since) => since,
            None => self.get_creation_time().await? - CLOCK_MARGIN,
        };
        self.wallet.reconcile().await?;
        let chains = &self.wallet.chains;
        let audits = try_join_all(chains.iter().map(|chain| self.audit_network(&**chain, since, progress))).await?;
        let (mut networks, mut unrecorded, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        for (chain, reading) in chains.iter().zip(audits) {
            match reading {
                Ok((coverage, found)) => {
                    networks.push(coverage);
                    unrecorded.extend(found);
                }
                Err(error) => errors.push(format!("{}: {error}", chain.network())),
            }
        }
        Ok(Audit { clean: unrecorded.is_empty() && errors.is_empty(), since, networks, unrecorded, errors })
    }

    /// When the account was made: it has no payment from before.
    async fn get_creation_time(&self) -> Result<Timestamp> {
        let id = self.id;
        Ok(self.wallet.store.read(move |db| audit::account_created_at(db, id)).await?.unwrap_or_default())
    }

    async fn audit_network(&self, chain: &dyn Chain, since: Timestamp, progress: Progress<'_>) -> Result<NetworkAudit> {
        let network = chain.network();
        let (address, began) = (self.get_address(network.family()), self.wallet.now());
        let statement = match chain.get_transfer_history(address, since, &|done, of| progress(network, done, of)).await
        {
            Ok(statement) => statement,
            Err(error) => return Ok(Err(error)),
        };
        // An entry is written before its payment is sent, so a ledger that is read second knows all that the chain did.
        let charges = self.charges(network, since - CLOCK_MARGIN).await?;
        let transfers_out = statement.outgoing_transfers.len();
        let (unrecorded, unseen) = compare(network, statement.outgoing_transfers, &charges);

        // A payment that is final, and well inside the range, shows up a node that leaves things out.
        let must_be_listed = |charge: &&Charge| {
            (since + CLOCK_MARGIN..began).contains(&charge.signed_at)
                && charge.evidence == ConfirmationLevel::Final
                && charge.amount > Usdc::ZERO
                && !network.same_address(&charge.pay_to, address)
        };
        if unrecorded.is_empty() && unseen.iter().any(must_be_listed) {
            return Ok(Err(farthing_chain::Error::HistoryMissing));
        }
        let coverage = Coverage {
            network: network.id,
            name: network.name,
            address: address.into(),
            last_block: statement.last_block,
            opening_usd: statement.opening_balance,
            transfers_out,
        };
        Ok(Ok((coverage, unrecorded.into_iter().map(|outflow| Unrecorded::new(network, outflow)).collect())))
    }

    async fn charges(&self, network: &'static Network, since: Timestamp) -> Result<Vec<Charge>> {
        let mut charges: Vec<Charge> = Vec::new();
        loop {
            let (id, payer) = (self.id, self.get_address(network.family()).to_owned());
            let after = charges.last().map(|charge| charge.id.clone()).unwrap_or_default();
            let page = self.wallet.store.read(move |db| audit::charges(db, id, network, &payer, since, &after)).await?;
            if page.is_empty() {
                return Ok(charges);
            }
            charges.extend(page);
        }
    }
}

impl Unrecorded {
    fn new(network: &'static Network, OutgoingTransfer { transaction, block, to, amount }: OutgoingTransfer) -> Self {
        let (explorer_url, amount_atomic) = (network.explorer_url(&transaction), amount.atomic().to_string());
        Self { network: network.id, transaction, block, to, amount_usd: amount, amount_atomic, explorer_url }
    }
}

/// The outflows that no charge explains, and the located charges that no outflow shows. A charge explains only one.
fn compare<'a>(
    network: &Network,
    outflows: Vec<OutgoingTransfer>,
    charges: &'a [Charge],
) -> (Vec<OutgoingTransfer>, Vec<&'a Charge>) {
    let mut by_transaction: HashMap<&str, Vec<&Charge>> = HashMap::new();
    let mut open = Vec::new();
    for charge in charges {
        // Until the chain has been asked, a transaction is only the seller's word.
        match charge.transaction.as_deref().filter(|_| charge.evidence != ConfirmationLevel::Unverified) {
            Some(transaction) => by_transaction.entry(transaction).or_default().push(charge),
            None => open.push(charge),
        }
    }
    let mut unrecorded = outflows;
    unrecorded.retain(|outflow| {
        let located = by_transaction.get_mut(outflow.transaction.as_str());
        !(located.is_some_and(|located| remove_match(network, located, outflow))
            || remove_match(network, &mut open, outflow))
    });
    (unrecorded, by_transaction.into_values().flatten().collect())
}

/// Until a charge is final its amount is the most that could settle. The smallest that fits leaves the most for others.
fn remove_match(network: &Network, charges: &mut Vec<&Charge>, outflow: &OutgoingTransfer) -> bool {
    let is_payee = |charge: &Charge| outflow.to.as_ref().is_some_and(|to| network.same_address(to, &charge.pay_to));
    let fitting = charges.iter().enumerate().filter(|(_, charge)| is_payee(charge) && outflow.amount <= charge.amount);
    let best = fitting.min_by_key(|(_, charge)| charge.amount).map(|(position, _)| position);
    best.map(|position| charges.swap_remove(position)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_unrecorded(evidence: ConfirmationLevel, outflows: &[(&str, &str, u32)]) -> Vec<String> {
        let charge = Charge {
            id: "pay_1".into(),
            pay_to: "seller".into(),
            amount: Usdc::from_cents(5),
            evidence,
            signed_at: Timestamp(0),
            transaction: Some("ours".into()),
        };
        let outflow = |&(transaction, to, cents): &(&str, &str, u32)| OutgoingTransfer {
            transaction: transaction.into(),
            block: 1,
            to: Some(to.into()),
            amount: Usdc::from_cents(cents),
        };
        let (found, _) = compare(Network::find("base").unwrap(), outflows.iter().map(outflow).collect(), &[charge]);
        found.iter().map(|outflow| format!("{} {}", outflow.transaction, outflow.amount)).collect()
    }

    #[test]
    fn an_open_entry_explains_one_transfer_to_its_payee_up_to_its_amount() {
        let outflows = [("a", "thief", 5), ("b", "seller", 6), ("c", "seller", 4), ("d", "seller", 5)];
        assert_eq!(list_unrecorded(ConfirmationLevel::Unverified, &outflows), ["a 0.05", "b 0.06", "d 0.05"]);
    }

    #[test]
    fn a_proven_entry_explains_only_its_own_part_of_its_own_transaction() {
        let outflows = [("a", "seller", 5), ("ours", "thief", 1), ("ours", "seller", 5), ("ours", "seller", 2)];
        assert_eq!(list_unrecorded(ConfirmationLevel::Final, &outflows), ["a 0.05", "ours 0.01", "ours 0.02"]);
    }
}

//! The ledger as CSV, safe to open in a spreadsheet.

use farthing_wallet::Entry;

const COLUMNS: [&str; 16] = [
    "created_at",
    "id",
    "state",
    "verified",
    "delivered",
    "amount_usd",
    "network",
    "testnet",
    "pay_to",
    "payer",
    "account",
    "agent",
    "request_key",
    "resource",
    "settled_at",
    "transaction",
];

pub fn encode_csv_header() -> Vec<u8> {
    encode_rows([COLUMNS.map(String::from)])
}

pub fn encode_csv_rows(account: &str, entries: &[Entry]) -> Vec<u8> {
    encode_rows(entries.iter().map(|entry| {
        [
            entry.created_at.to_string(),
            entry.id.clone(),
            entry.state.to_string(),
            entry.verified.to_string(),
            entry.delivered.to_string(),
            entry.terms.amount.to_string(),
            entry.terms.network.name.into(),
            entry.testnet.to_string(),
            entry.terms.pay_to.clone(),
            entry.payer.clone(),
            escape_formula(account),
            escape_formula(&entry.agent),
            escape_formula(entry.request_key.as_deref().unwrap_or_default()),
            escape_formula(&entry.resource),
            entry.settled_at.map(|time| time.to_string()).unwrap_or_default(),
            entry.transaction.clone().unwrap_or_default(),
        ]
    }))
}

fn encode_rows(rows: impl IntoIterator<Item = [String; COLUMNS.len()]>) -> Vec<u8> {
    const IN_MEMORY: &str = "writing to memory cannot fail";
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| writer.write_record(row)).expect(IN_MEMORY);
    writer.into_inner().expect(IN_MEMORY)
}

/// Prefixes an apostrophe to any cell that a spreadsheet would parse as a formula. In locales that separate lists by
/// semicolons, a cell also begins after each of those.
fn escape_formula(text: &str) -> String {
    let escape_cell = |cell: &str| {
        let is_formula =
            cell.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(['=', '+', '-', '@']);
        format!("{}{cell}", if is_formula { "'" } else { "" })
    };
    text.split_inclusive(';').map(escape_cell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_becomes_a_formula() {
        let cases = [
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("https://a.example/;-2", "https://a.example/;'-2"),
            ("a=b", "a=b"),
        ];
        for (text, cell) in cases {
            assert_eq!(escape_formula(text), cell);
        }
    }
}

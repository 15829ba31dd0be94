//! Accounts, amounts and transaction metadata in the format of Solana's JSON-RPC.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Number, Value, json};
use solana_account::Account;
use solana_transaction::{InstructionError, TransactionError};

use crate::chains::solana::programs::{self, TokenAccount};
use crate::chains::solana::{IncludedTransaction, SolanaChain};
use crate::usd;

pub fn with_context(slot: u64, value: Value) -> Value {
    json!({ "context": { "slot": slot }, "value": value })
}

pub fn encode_lamports(account: Option<&Account>) -> Value {
    account.map_or(0, |account| account.lamports).into()
}

pub fn encode_account(account: &Account) -> Value {
    json!({
        "data": [BASE64_STANDARD.encode(&account.data), "base64"],
        "executable": account.executable,
        "lamports": account.lamports,
        "owner": account.owner.to_string(),
        "rentEpoch": u64::MAX,
        "space": account.data.len(),
    })
}

pub fn encode_token_amount(amount_atomic: u64) -> Value {
    let dollars = usd::format(amount_atomic);
    json!({
        "amount": amount_atomic.to_string(),
        "decimals": usd::DECIMALS,
        "uiAmount": dollars.parse::<Number>().ok(),
        "uiAmountString": dollars,
    })
}

pub fn encode_error(error: &TransactionError) -> Value {
    match error {
        TransactionError::InstructionError(index, InstructionError::Custom(code)) => {
            json!({ "InstructionError": [index, { "Custom": code }] })
        }
        TransactionError::InstructionError(index, cause) => {
            json!({ "InstructionError": [index, format!("{cause:?}")] })
        }
        TransactionError::InsufficientFundsForRent { account_index } => {
            json!({ "InsufficientFundsForRent": { "account_index": account_index } })
        }
        _ => format!("{error:?}").into(),
    }
}

pub fn encode_status(included: &IncludedTransaction) -> Value {
    included.error.as_ref().map_or_else(|| json!({ "Ok": null }), |cause| json!({ "Err": encode_error(cause) }))
}

/// The `memo` field of `getSignaturesForAddress`: each memo, prefixed with its length in bytes.
pub fn encode_memos(included: &IncludedTransaction) -> Option<String> {
    let message = &included.transaction.message;
    let memos: Vec<String> = (message.instructions().iter())
        .filter(|instruction| *instruction.program_id(message.static_account_keys()) == programs::MEMO)
        .map(|memo| format!("[{}] {}", memo.data.len(), String::from_utf8_lossy(&memo.data)))
        .collect();
    (!memos.is_empty()).then(|| memos.join("; "))
}

pub fn encode_meta(chain: &SolanaChain, included: &IncludedTransaction) -> Value {
    let balances_at = |slot| {
        let addresses = included.transaction.message.static_account_keys();
        let accounts: Vec<_> = addresses.iter().map(|&address| chain.get_account(address, slot)).collect();
        let lamports: Value = accounts.iter().map(|account| encode_lamports(account.as_ref())).collect();
        let tokens =
            accounts.iter().enumerate().filter_map(|(index, account)| encode_token_balance(index, account.as_ref()?));
        (lamports, tokens.collect::<Value>())
    };
    let (pre_balances, pre_token_balances) = balances_at(included.slot - 1);
    let (post_balances, post_token_balances) = balances_at(included.slot);
    json!({
        "err": included.error.as_ref().map(encode_error),
        "status": encode_status(included),
        "fee": included.meta.fee,
        "computeUnitsConsumed": included.meta.compute_units_consumed,
        "logMessages": included.meta.logs,
        "loadedAddresses": { "readonly": [], "writable": [] },
        "preBalances": pre_balances,
        "postBalances": post_balances,
        "preTokenBalances": pre_token_balances,
        "postTokenBalances": post_token_balances,
    })
}

fn encode_token_balance(account_index: usize, account: &Account) -> Option<Value> {
    let token_account = TokenAccount::decode(account)?;
    Some(json!({
        "accountIndex": account_index,
        "mint": programs::USDC_MINT.to_string(),
        "owner": token_account.owner.to_string(),
        "programId": programs::TOKEN.to_string(),
        "uiTokenAmount": encode_token_amount(token_account.amount_atomic),
    }))
}

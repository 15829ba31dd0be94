//! The addresses, account layouts and instructions of the programs that payments use.

use solana_account::Account;
use solana_address::Address;
use solana_instruction::{AccountMeta, Instruction};

use crate::usd;

pub const USDC_MINT: Address = Address::from_str_const("4zMMC9srt5Ri5X14GAgXhaHii3GnPAEERYPJgZJDncDU");
pub const TOKEN: Address = Address::from_str_const("TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA");
pub const COMPUTE_BUDGET: Address = Address::from_str_const("ComputeBudget111111111111111111111111111111");
pub const MEMO: Address = Address::from_str_const("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr");
pub const CLOCK_SYSVAR: Address = Address::from_str_const("SysvarC1ock11111111111111111111111111111111");
pub const SYSTEM: Address = Address::from_str_const("11111111111111111111111111111111");
const ASSOCIATED_TOKEN: Address = Address::from_str_const("ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL");

// Instruction discriminators.
pub const SET_COMPUTE_UNIT_LIMIT: u8 = 2;
pub const SET_COMPUTE_UNIT_PRICE: u8 = 3;
pub const TRANSFER_CHECKED: u8 = 12;
const MINT_TO: u8 = 7;
const CREATE_IDEMPOTENT: u8 = 1;
const SYSTEM_TRANSFER: [u8; 4] = 2u32.to_le_bytes();

const TOKEN_ACCOUNT_BYTES: usize = 165;

/// The owner and balance of a USDC token account.
pub struct TokenAccount {
    pub owner: Address,
    pub amount_atomic: u64,
}

impl TokenAccount {
    pub fn decode(account: &Account) -> Option<TokenAccount> {
        let (mint, rest) = account.data.split_first_chunk()?;
        let (owner, rest) = rest.split_first_chunk()?;
        let is_usdc =
            account.owner == TOKEN && account.data.len() == TOKEN_ACCOUNT_BYTES && mint == USDC_MINT.as_array();
        is_usdc.then_some(TokenAccount {
            owner: Address::new_from_array(*owner),
            amount_atomic: u64::from_le_bytes(*rest.first_chunk()?),
        })
    }
}

/// The data of an initialized mint with no supply and no freeze authority.
pub fn build_mint_data(authority: Address) -> Vec<u8> {
    let (some, none, initialized) = (1u32.to_le_bytes(), [0; 36], 1);
    [&some[..], authority.as_ref(), &0u64.to_le_bytes(), &[usd::DECIMALS, initialized], &none].concat()
}

/// The associated token account that holds `owner`'s USDC.
pub fn derive_usdc_account(owner: Address) -> Address {
    Address::find_program_address(&[owner.as_ref(), TOKEN.as_ref(), USDC_MINT.as_ref()], &ASSOCIATED_TOKEN).0
}

/// Creates `owner`'s token account if it is missing, and mints into it.
pub fn mint_usdc(authority: Address, owner: Address, amount_atomic: u64) -> [Instruction; 2] {
    let (payer, account) = (AccountMeta::new(authority, true), AccountMeta::new(derive_usdc_account(owner), false));
    let readonly_accounts = [owner, USDC_MINT, SYSTEM, TOKEN].map(|address| AccountMeta::new_readonly(address, false));
    let create_accounts = [payer.clone(), account.clone()].into_iter().chain(readonly_accounts).collect();
    let mint_accounts = vec![AccountMeta::new(USDC_MINT, false), account, payer];
    [
        build_instruction(ASSOCIATED_TOKEN, create_accounts, &[&[CREATE_IDEMPOTENT]]),
        build_instruction(TOKEN, mint_accounts, &[&[MINT_TO], &amount_atomic.to_le_bytes()]),
    ]
}

pub fn transfer_lamports(from: Address, to: Address, lamports: u64) -> Instruction {
    let accounts = vec![AccountMeta::new(from, true), AccountMeta::new(to, false)];
    build_instruction(SYSTEM, accounts, &[&SYSTEM_TRANSFER, &lamports.to_le_bytes()])
}

pub fn set_compute_unit_price(micro_lamports: u64) -> Instruction {
    build_instruction(COMPUTE_BUDGET, Vec::new(), &[&[SET_COMPUTE_UNIT_PRICE], &micro_lamports.to_le_bytes()])
}

fn build_instruction(program_id: Address, accounts: Vec<AccountMeta>, data: &[&[u8]]) -> Instruction {
    Instruction { program_id, accounts, data: data.concat() }
}

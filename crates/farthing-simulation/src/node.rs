//! The JSON-RPC of the model chains. Each call reaches a different node, which may be lagging, pruned or failing.

use alloy_primitives::{Address, B256, Bytes, U64, U256, keccak256};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::broadcast;
use super::chain::{BLOCKHASH_LIFETIME_BLOCKS, Chains, Inclusion, NetworkId, SignedPayment};
use super::clock::{SECOND, now};
use super::keys::KEYS;
use super::mempool::Mempool;
use super::world::State;

const SOLANA_GENESIS: &str = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d";
/// The transaction that funded the wallet's token account, in the first slot.
const FUNDING_SERIAL: u64 = 1 << 40;

static TOKEN_ACCOUNT: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
    const TOKEN_PROGRAM: &str = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA";
    const ASSOCIATED_TOKEN_PROGRAM: &str = "ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL";
    let parse = |text: &str| text.parse::<solana_address::Address>().unwrap();
    let seeds =
        [KEYS.address(farthing_core::Family::Solana), TOKEN_PROGRAM, NetworkId::Solana.network().usdc].map(parse);
    let seeds = seeds.each_ref().map(AsRef::as_ref);
    solana_address::Address::find_program_address(&seeds, &parse(ASSOCIATED_TOKEN_PROGRAM)).0.to_string()
});

type RpcResult = Result<Value, &'static str>;

struct Node<'a> {
    chains: &'a Chains,
    mempool: &'a Mempool,
    head: u64,
    finalized: u64,
    /// It keeps no state, logs or history from before this block.
    oldest: u64,
    /// The last block in its log or address index.
    indexed: u64,
}

pub fn handle_request(state: &mut State, network_id: NetworkId, request: &Value) -> Value {
    broadcast::mine_pending(state);
    let (rng, rate) = (&mut state.rng, state.faults.node);
    let mut blocks = |max_count: u64| if rng.random_bool(rate / 2) { rng.random_range(1..max_count) } else { 0 };
    let head = network_id.get_block_at(now()) - blocks(100);
    let (indexed, retained) = (head - if network_id == NetworkId::Solana { blocks(400) } else { 0 }, blocks(200));
    let retained = if now() < state.faults.pruned_until { 4 } else { retained };
    let (finalized, oldest) =
        (head - state.chains.get_chain(network_id).finality, if retained > 0 { head - retained } else { 0 });
    let node = Node { chains: &state.chains, mempool: &state.mempool, head, finalized, oldest, indexed };
    let (method, params) = (request["method"].as_str().unwrap(), &request["params"]);
    let result = match network_id {
        _ if rng.random_bool(rate / 8) => Err(rng.choose(&["internal error", "rate limit exceeded"])),
        _ if method == "eth_sendRawTransaction" => {
            broadcast::send_evm_transaction(state, &parse_json::<Bytes>(&params[0])).map(|hash| json!(hash))
        }
        _ if method == "sendTransaction" => {
            let wire = BASE64_STANDARD.decode(parse_json::<String>(&params[0])).unwrap();
            // The first signature follows the count of signatures.
            let id = bs58::encode(&wire[1..65]).into_string();
            broadcast::send_solana_transaction(state, wire).map(|()| json!(id))
        }
        NetworkId::Base => node.handle_evm_call(method, params),
        NetworkId::Solana => node.handle_solana_call(method, params),
    };
    result.map_or_else(
        |message| json!({ "error": { "code": -32000, "message": message } }),
        |result| json!({ "result": result }),
    )
}

pub fn transaction_id(network_id: NetworkId, serial: u64) -> String {
    let id = to_word(serial + 1);
    match network_id {
        NetworkId::Base => id.to_string(),
        NetworkId::Solana => bs58::encode([id, id].concat()).into_string(),
    }
}

fn to_word(number: u64) -> B256 {
    U256::from(number).into()
}

fn parse_json<T: DeserializeOwned>(json: &Value) -> T {
    T::deserialize(json).unwrap()
}

impl Node<'_> {
    fn handle_evm_call(&self, method: &str, params: &Value) -> RpcResult {
        let by_hash = || {
            let mut inclusions = self.chains.list_inclusions(NetworkId::Base, self.head);
            inclusions.find(|(inclusion, _)| {
                inclusion.block >= self.oldest && to_word(inclusion.serial + 1) == parse_json::<B256>(&params[0])
            })
        };
        Ok(match method {
            "eth_chainId" => json!(U64::from(8453)),
            "eth_blockNumber" => json!(U64::from(self.head)),
            "eth_getBalance" => json!(U64::MAX),
            "eth_gasPrice" | "eth_maxPriorityFeePerGas" => json!(U64::from(1_000_000)),
            "eth_estimateGas" => json!(U64::from(40_000)),
            "eth_getTransactionCount" => {
                json!(U64::from(self.mempool.get_transaction_count(self.head, params[1] == "pending")))
            }
            "eth_getBlockByNumber" => match self.resolve_block_number(&params[0]) {
                number if number > self.head => Value::Null,
                number => {
                    let timestamp = U64::from(NetworkId::Base.get_block_time(number) / SECOND);
                    json!({ "number": U64::from(number), "timestamp": timestamp, "hash": self.get_block_hash(number) })
                }
            },
            "eth_call" if params[0]["to"].is_null() => {
                // Creation code that ends with a call's data, and returns the block's time and that call's result.
                let (code, block) = (parse_json::<Bytes>(&params[0]["data"]), self.resolve_block_number(&params[1]));
                let returned = self.call(&code[code.len() - 68..], block)?;
                json!(Bytes::from([to_word(NetworkId::Base.get_block_time(block) / SECOND), returned, to_word(32)].concat()))
            }
            "eth_call" => json!(self.call(&parse_json::<Bytes>(&params[0]["data"]), self.resolve_block_number(&params[1]))?),
            "eth_getLogs" => self.search_logs(&params[0]),
            "eth_getTransactionReceipt" => json!(by_hash().map(|(inclusion, payment)| {
                let (number, logs) = (U64::from(inclusion.block), self.build_logs(inclusion, payment, |_| true));
                json!({ "status": "0x1", "blockNumber": number, "blockHash": self.get_block_hash(inclusion.block), "logs": logs })
            })),
            "eth_getTransactionByHash" => {
                json!(by_hash().map(|(_, payment)| json!({ "from": Address::ZERO, "input": payment.nonce })))
            }
            _ => panic!("the model has no {method}"),
        })
    }

    fn resolve_block_number(&self, tag: &Value) -> u64 {
        match tag.as_str() {
            Some("latest") => self.head,
            Some("finalized") => self.finalized,
            _ => parse_json::<U64>(tag).to(),
        }
    }

    fn get_block_hash(&self, block: u64) -> B256 {
        to_word(block << 20 | self.chains.get_branch_id(NetworkId::Base, block))
    }

    fn call(&self, data: &[u8], block: u64) -> Result<B256, &'static str> {
        if !(self.oldest..=self.head).contains(&block) {
            return Err("missing trie node");
        }
        let last = B256::from_slice(&data[data.len() - 32..]);
        let mut spent = self.chains.list_inclusions(NetworkId::Base, block).map(|(_, payment)| payment.replay_key());
        Ok(match hex::encode(&data[..4]).as_str() {
            // balanceOf, nonces, authorizationState and nonceBitmap.
            "70a08231" => to_word(self.chains.get_balance(NetworkId::Base, block)),
            "7ecebe00" => to_word(self.chains.count_used_permits(block)),
            "e94a0102" => to_word(spent.any(|slot| slot == (last, false)).into()),
            "4fe02b44" => spent
                .filter(|(nonce, is_permit2)| *is_permit2 && nonce[..31] == last[1..])
                .fold(U256::ZERO, |bits, (nonce, _)| bits | U256::ONE << nonce[31])
                .into(),
            selector => panic!("the model has no function {selector}"),
        })
    }

    /// A range beyond the node's blocks is truncated, with no error.
    fn search_logs(&self, filter: &Value) -> Value {
        let first = self.resolve_block_number(&filter["fromBlock"]).max(self.oldest);
        let alternatives = |topic: &Value| if topic.is_array() { parse_json(topic) } else { vec![parse_json(topic)] };
        let expected_topics: Vec<Vec<B256>> = filter["topics"].as_array().unwrap().iter().map(alternatives).collect();
        let matches = |topics: &[B256; 3]| {
            expected_topics.iter().zip(topics).all(|(candidates, topic)| candidates.contains(topic))
        };
        let inclusions = self
            .chains
            .list_inclusions(NetworkId::Base, self.resolve_block_number(&filter["toBlock"]).min(self.indexed));
        let inclusions = inclusions.filter(|(inclusion, _)| inclusion.block >= first);
        inclusions.flat_map(|(inclusion, payment)| self.build_logs(inclusion, payment, matches)).collect()
    }

    fn build_logs(
        &self,
        inclusion: Inclusion,
        payment: &SignedPayment,
        matches: impl Fn(&[B256; 3]) -> bool,
    ) -> Vec<Value> {
        static FIXED: std::sync::LazyLock<[B256; 3]> = std::sync::LazyLock::new(|| {
            let payer: Address = KEYS.address(farthing_core::Family::Evm).parse().unwrap();
            [
                keccak256("AuthorizationUsed(address,bytes32)"),
                keccak256("Transfer(address,address,uint256)"),
                payer.into_word(),
            ]
        });
        let ([used, transfer, payer], payee) = (*FIXED, payment.pay_to.parse::<Address>().unwrap().into_word());
        let events = [payment.permit.is_none().then_some([used, payer, payment.nonce]), Some([transfer, payer, payee])];
        let log = |(topics, index): ([B256; 3], u64)| {
            json!({
                "address": NetworkId::Base.network().usdc,
                "topics": topics,
                "data": to_word(inclusion.transferred_amount.unwrap_or(0)),
                "blockNumber": U64::from(inclusion.block),
                "blockHash": self.get_block_hash(inclusion.block),
                "transactionHash": to_word(inclusion.serial + 1),
                "logIndex": U64::from(index),
            })
        };
        events
            .into_iter()
            .flatten()
            .zip(inclusion.serial * 2..)
            .filter(|(topics, _)| matches(topics))
            .map(log)
            .collect()
    }

    fn handle_solana_call(&self, method: &str, params: &Value) -> RpcResult {
        let options = params.as_array().unwrap().last().unwrap_or(&Value::Null);
        let slot = if options["commitment"] == "finalized" { self.finalized } else { self.head };
        if options["minContextSlot"].as_u64() > Some(slot) {
            return Err("Minimum context slot has not been reached");
        }
        let in_context = |value: Value| json!({ "context": { "slot": slot }, "value": value });
        Ok(match method {
            "getGenesisHash" => json!(SOLANA_GENESIS),
            "getEpochInfo" => json!({ "absoluteSlot": slot, "blockHeight": slot }),
            "getLatestBlockhash" => {
                let blockhash = bs58::encode(to_word(slot)).into_string();
                in_context(json!({ "blockhash": blockhash, "lastValidBlockHeight": slot + BLOCKHASH_LIFETIME_BLOCKS }))
            }
            "getMultipleAccounts" => {
                let data = [&[0; 64][..], &self.chains.get_balance(NetworkId::Solana, slot).to_le_bytes()].concat();
                let tokens = json!({ "lamports": 1, "owner": "", "data": [BASE64_STANDARD.encode(data), "base64"] });
                let owner = json!({ "lamports": 1_000_000_000, "owner": "", "data": ["", "base64"] });
                let clock =
                    [slot, 0, 0, 0, NetworkId::Solana.get_block_time(slot) / SECOND].map(u64::to_le_bytes).concat();
                let clock = json!({ "lamports": 1, "owner": "", "data": [BASE64_STANDARD.encode(clock), "base64"] });
                in_context(if params[0][1].is_null() { json!([tokens]) } else { json!([owner, tokens, clock]) })
            }
            "getMinimumBalanceForRentExemption" => json!(1_000_000),
            // No ledger is restored here, so a search for a transfer's marker has nothing to find.
            "getSignaturesForAddress" if params[0] != *TOKEN_ACCOUNT => json!([]),
            "getSignaturesForAddress" => self.list_history(slot.min(self.indexed), options),
            "getTransaction" => self.get_transaction(parse_serial(&params[0])),
            _ => panic!("the model has no {method}"),
        })
    }

    fn list_history(&self, slot: u64, options: &Value) -> Value {
        let inclusions = self.chains.list_inclusions(NetworkId::Solana, slot).rev();
        let all = inclusions
            .map(|(inclusion, _)| (inclusion.serial, inclusion.block, inclusion.transferred_amount.is_none()));
        let mut retained = all.chain([(FUNDING_SERIAL, 0, false)]).filter(|(_, block, _)| *block >= self.oldest);
        if let Some(before) = options.get("before").map(parse_serial) {
            retained.find(|(serial, ..)| *serial == before);
        }
        let entry = |(serial, block, has_failed): (u64, u64, bool)| {
            json!({
                "signature": transaction_id(NetworkId::Solana, serial),
                "slot": block,
                "err": has_failed.then_some("InstructionError"),
                "blockTime": NetworkId::Solana.get_block_time(block) / SECOND,
                "confirmationStatus": if block <= self.finalized { "finalized" } else { "confirmed" },
            })
        };
        retained.take(parse_json(&options["limit"])).map(entry).collect()
    }

    fn get_transaction(&self, serial: u64) -> Value {
        let build_response = |version: Value, wire: &[u8], balance: u64| {
            let meta = json!({ "postTokenBalances": [{ "uiTokenAmount": { "amount": balance.to_string() } }] });
            json!({ "version": version, "transaction": [BASE64_STANDARD.encode(wire), "base64"], "meta": meta })
        };
        let mut balance = self.chains.initial_balance;
        if serial == FUNDING_SERIAL && self.oldest == 0 {
            return build_response(json!("legacy"), &[], balance);
        }
        for (inclusion, payment) in self.chains.list_inclusions(NetworkId::Solana, self.head) {
            balance -= inclusion.transferred_amount.unwrap_or(0);
            if inclusion.serial == serial && inclusion.block >= self.oldest {
                return build_response(json!(0), &payment.wire, balance);
            }
        }
        Value::Null
    }
}

fn parse_serial(id: &Value) -> u64 {
    U256::from_be_slice(&bs58::decode(id.as_str().unwrap()).into_vec().unwrap()[..32]).saturating_to::<u64>() - 1
}

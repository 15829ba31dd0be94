//! Sending USDC with no seller. The transaction carries the wallet's own EIP-3009 authorization, so a transfer has a
//! purchase's expiry and proofs, and the token executes it at most once.

use std::time::Duration;

use alloy_consensus::TxEip1559;
use alloy_primitives::{Address, B256, Bytes, Signature, U64, U128, U256, keccak256};
use alloy_sol_types::SolCall;
use farthing_core::Network;
use farthing_core::signing::{Authorization, SignatureRecord};
use farthing_signer::EvmKey;
use serde::de::IgnoredAny;
use serde_json::json;

use super::abi::{transferCall, transferWithAuthorizationCall};
use super::{Evm, parse_address};
use crate::coin::format_coin;
use crate::transaction::{Body, UnsignedTransaction};
use crate::{Error, PaymentRequest, PreparedTransaction, Result};

const LIFETIME: Duration = Duration::from_secs(600);
/// The gas that an authorization and a recipient without a balance add to a zero transfer, with a margin.
const AUTHORIZATION_GAS: u64 = 70_000;
const WEI_PER_MILLICOIN: u128 = 10u128.pow(15);

/// The maximum fee of one transaction, in wei. Gas is outside the caps, and the RPC's gas price is untrusted.
fn get_fee_ceiling(network: &Network) -> u128 {
    let millicoins = match network.coin {
        "ETH" if network.name == "ethereum" => 10,
        "ETH" => 1,
        "AVAX" | "USDC" => 100,
        _ => 1000,
    };
    millicoins * WEI_PER_MILLICOIN
}

impl Evm {
    pub(super) async fn prepare_transaction(
        &self,
        key: &EvmKey,
        request: PaymentRequest<'_>,
    ) -> Result<(PreparedTransaction, SignatureRecord)> {
        let (rpc, sender) = (&self.node.rpc, key.address);
        let get_count = |tag: &str| rpc.call::<U64>("eth_getTransactionCount", json!([sender, tag]));
        self.node.check_chain().await?;
        let (usdc_balance, coin_balance, gas_limit, gas_price, tip, mined_count, pending_count) = tokio::try_join!(
            self.get_usdc_balance(sender),
            self.node.get_native_balance(sender),
            self.estimate_gas_limit(sender, parse_address(&request.terms.pay_to)?),
            rpc.call::<U128>("eth_gasPrice", json!([])),
            rpc.call::<U128>("eth_maxPriorityFeePerGas", json!([])),
            get_count("latest"),
            get_count("pending"),
        )?;
        let (gas_price, ceiling) = (gas_price.to::<u128>(), get_fee_ceiling(self.network));
        let max_fee_per_gas_ceiling = ceiling / u128::from(gas_limit);
        if gas_price > max_fee_per_gas_ceiling {
            let fee = format_coin(self.network, gas_price.saturating_mul(gas_limit.into()));
            return Err(Error::FeeTooHigh { fee, ceiling: format_coin(self.network, ceiling) });
        }
        // Twice the current price, to outlast a rise. The unused part is not charged.
        let max_fee_per_gas = (2 * gas_price).min(max_fee_per_gas_ceiling);

        let (authorization, signature_record) = self.sign_eip3009(key, request, LIFETIME, None).await?;
        let unsigned = UnsignedTransaction {
            transaction: TxEip1559 {
                chain_id: self.node.chain_id,
                gas_limit,
                max_fee_per_gas,
                max_priority_fee_per_gas: tip.to::<u128>().min(max_fee_per_gas),
                to: self.node.token.into(),
                input: encode_call(&authorization)?,
                ..TxEip1559::default()
            },
            max_fee_per_gas_ceiling,
            amount: request.terms.amount,
            expires_at: signature_record.expires_at,
            mined_count: mined_count.to(),
            pending_count: pending_count.to(),
        };
        let prepared = PreparedTransaction {
            network: self.network,
            usdc_balance,
            coin_balance: coin_balance.saturating_to(),
            min_coin_balance: 0,
            body: Body::Evm(unsigned.into()),
        };
        Ok((prepared, signature_record))
    }

    /// Estimates a transfer of zero, since the real call would show the RPC a signature that the ledger lacks. The
    /// estimate is doubled for rollups, which charge for the longer calldata in gas.
    async fn estimate_gas_limit(&self, sender: Address, to: Address) -> Result<u64> {
        let data = Bytes::from(transferCall { to, value: U256::ZERO }.abi_encode());
        let request = json!([{ "from": sender, "to": self.node.token, "data": data }]);
        match self.node.rpc.call::<U64>("eth_estimateGas", request).await {
            Err(Error::RpcError { message, .. }) if message.contains("revert") => Err(Error::Unsignable(
                "USDC rejects a transfer to this address; it may be blocked, or the token paused",
            )),
            estimate => Ok(estimate?.to::<u64>().saturating_mul(2).saturating_add(AUTHORIZATION_GAS)),
        }
    }

    /// Nodes reject a known transaction with differing messages, so after an error the transaction is looked up by
    /// hash.
    pub(super) async fn broadcast_transaction(&self, raw: &[u8]) -> Result<()> {
        let (rpc, hash) = (&self.node.rpc, keccak256(raw));
        let rpc_error = match rpc.call::<B256>("eth_sendRawTransaction", json!([Bytes::copy_from_slice(raw)])).await {
            Err(rpc_error @ Error::RpcError { .. }) => rpc_error,
            result => return result.map(drop),
        };
        match self.node.get_receipt(hash).await? {
            Some(receipt) if receipt.status.is_zero() => Err(Error::Reverted),
            Some(_) => Ok(()),
            None => {
                let known: Option<IgnoredAny> = rpc.call("eth_getTransactionByHash", json!([hash])).await?;
                known.map(drop).ok_or(rpc_error)
            }
        }
    }
}

fn encode_call(authorization: &Authorization) -> Result<Bytes> {
    let signature = Signature::from_raw(&authorization.signature).map_err(|_| Error::InvalidProofData)?;
    let call = transferWithAuthorizationCall {
        from: parse_address(&authorization.from)?,
        to: parse_address(&authorization.to)?,
        value: U256::from(authorization.value.atomic()),
        validAfter: U256::ZERO,
        validBefore: U256::from(authorization.valid_before_seconds),
        nonce: authorization.nonce.into(),
        v: signature.v_byte(),
        r: signature.r().into(),
        s: signature.s().into(),
    };
    Ok(call.abi_encode().into())
}

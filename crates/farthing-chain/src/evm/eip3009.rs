//! EIP-3009 authorizations, signed by our key or by a browser wallet.

use std::time::Duration;

use alloy_primitives::{Address, B256, Signature, U256, hex};
use alloy_sol_types::SolStruct;
use farthing_core::signing::{Authorization, SignatureRecord, Signed};
use farthing_signer::{EvmKey, recover_address};
use serde_json::{Value, json};

use super::abi::{TransferWithAuthorization, authorizationStateCall};
use super::{Evm, ProofData, parse_address};
use crate::{Error, PaymentRequest, Result, UnsignedPayment, decode_json, encode_json};

const NONCE_CHECK_TIMEOUT: Duration = Duration::from_millis(700);

impl Evm {
    pub(super) async fn sign_eip3009(
        &self,
        key: &EvmKey,
        request: PaymentRequest<'_>,
        lifetime: Duration,
        nonce: Option<[u8; 32]>,
    ) -> Result<(Authorization, SignatureRecord)> {
        self.check_unused(key.address, nonce).await?;
        let (mut authorization, proof_data) = self.build_unsigned(key.address, request, lifetime, nonce)?;
        authorization.signature = key.sign(self.compute_digest(&authorization, key.address)?).into();
        Ok((authorization, ProofData { permit2_ceiling: None, ..proof_data }.to_signature_record()))
    }

    pub(super) async fn prepare_unsigned_eip3009(
        &self,
        payer: Address,
        request: PaymentRequest<'_>,
        lifetime: Duration,
        nonce: Option<[u8; 32]>,
    ) -> Result<UnsignedPayment> {
        self.check_unused(payer, nonce).await?;
        let (authorization, proof_data) = self.build_unsigned(payer, request, lifetime, nonce)?;
        let fields = |fields: &[(&str, &str)]| {
            fields.iter().map(|(name, kind)| json!({ "name": name, "type": kind })).collect::<Value>()
        };
        let to_sign = json!({
            "primaryType": TransferWithAuthorization::NAME,
            "types": {
                "EIP712Domain": fields(&[("name", "string"), ("version", "string"), ("chainId", "uint256"), ("verifyingContract", "address")]),
                TransferWithAuthorization::NAME: fields(&[
                    ("from", "address"), ("to", "address"), ("value", "uint256"),
                    ("validAfter", "uint256"), ("validBefore", "uint256"), ("nonce", "bytes32"),
                ]),
            },
            "domain": {
                "name": self.domain.name,
                "version": self.domain.version,
                "chainId": self.node.chain_id,
                "verifyingContract": self.network.usdc,
            },
            "message": {
                "from": authorization.from,
                "to": authorization.to,
                "value": authorization.value.atomic().to_string(),
                "validAfter": "0",
                "validBefore": authorization.valid_before_seconds.to_string(),
                "nonce": proof_data.nonce,
            },
        });
        Ok(UnsignedPayment { to_sign, state: encode_json(&(authorization, proof_data.encode())) })
    }

    pub(super) fn attach_eip3009_signature(
        &self,
        unsigned_payment: &UnsignedPayment,
        signed: &str,
    ) -> Result<(Signed, SignatureRecord)> {
        let (mut authorization, proof_data): (Authorization, String) = decode_json(&unsigned_payment.state)?;
        let proof_data = ProofData::decode(&proof_data)?;
        let digest = self.compute_digest(&authorization, proof_data.payer)?;
        let signature =
            hex::decode(signed).ok().and_then(|bytes| Signature::from_raw(&bytes).ok()).map(Signature::normalized_s);
        let signature = signature.filter(|signature| recover_address(digest, signature) == Some(proof_data.payer));
        let signature = signature.ok_or(Error::Unsignable(
            "the signature is not that account's; smart-contract wallets are not supported",
        ))?;
        authorization.signature = signature.as_bytes().into();
        Ok((Signed::Eip3009(authorization), proof_data.to_signature_record()))
    }

    fn compute_digest(&self, authorization: &Authorization, payer: Address) -> Result<B256> {
        let transfer = TransferWithAuthorization {
            from: payer,
            to: parse_address(&authorization.to)?,
            value: U256::from(authorization.value.atomic()),
            validAfter: U256::ZERO,
            validBefore: U256::from(authorization.valid_before_seconds),
            nonce: authorization.nonce.into(),
        };
        Ok(transfer.eip712_signing_hash(&self.domain))
    }

    /// A used `required_nonce` would attribute an old settlement to a new purchase. The ledger records the nonces that
    /// it has signed, so an RPC failure does not block the payment.
    async fn check_unused(&self, authorizer: Address, required_nonce: Option<[u8; 32]>) -> Result<()> {
        match required_nonce {
            Some(nonce) if self.is_nonce_used(authorizer, nonce.into()).await == Ok(true) => {
                Err(Error::Unsignable("its challenge has been paid before"))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn is_nonce_used(&self, authorizer: Address, nonce: B256) -> Result<bool> {
        let call = authorizationStateCall { authorizer, nonce };
        let result = tokio::time::timeout(NONCE_CHECK_TIMEOUT, self.node.call(self.node.token, &call, None)).await;
        result.unwrap_or_else(|_| Err(Error::Unreachable("timeout".into())))
    }
}

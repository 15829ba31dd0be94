//! Permit2 transfers through x402's proxies. Each comes with a permit for its own amount, so the wallet needs no
//! gas and never grants an open allowance.

use std::time::Duration;

use alloy_primitives::{Address, U256, address};
use alloy_sol_types::{SolStruct, eip712_domain, sol};
use farthing_core::signing::{Permit, SignatureRecord, Signed};
use farthing_signer::EvmKey;

use super::{Evm, abi};
use crate::{Error, PaymentRequest, Result};

pub(super) const PERMIT2: Address = address!("0x000000000022D473030F116dDEE9F6B43aC78BA3");
const EXACT_PROXY: Address = address!("0x402085c248EeA27D92E8b30b2C58ed07f9E20001");
const UPTO_PROXY: Address = address!("0x4020A4f3b7b90ccA423B9fabCc0CE57C6C240002");

sol! {
    function nonceBitmap(address owner, uint256 word) returns (uint256);
}

/// The two proxies sign structs of the same names, with different witnesses.
macro_rules! define_witness_types {
    ($module:ident, $($witness:tt)+) => {
        mod $module {
            alloy_sol_types::sol! {
                struct TokenPermissions { address token; uint256 amount; }
                struct Witness { $($witness)+ }
                struct PermitWitnessTransferFrom {
                    TokenPermissions permitted; address spender; uint256 nonce; uint256 deadline; Witness witness;
                }
            }
        }
    };
}

define_witness_types!(exact, address to; uint256 validAfter;);
define_witness_types!(upto, address to; address facilitator; uint256 validAfter;);

impl Evm {
    pub(super) async fn sign_permit2(
        &self,
        key: &EvmKey,
        request: PaymentRequest<'_>,
        lifetime: Duration,
        facilitator: Option<&str>,
    ) -> Result<(Signed, SignatureRecord)> {
        let (owner, token) = (key.address, self.node.token);
        self.node.check_chain().await?;
        let permit_nonce = self.node.call(token, &abi::noncesCall { owner }, None).await?;

        let (mut transfer, mut proof_data) = self.build_unsigned(owner, request, lifetime, None)?;
        // Unlike an authorization, a permit is still valid at its deadline.
        proof_data.valid_before = proof_data.valid_before.max(transfer.valid_before_seconds + 1);
        proof_data.permit2_ceiling = proof_data.permit2_ceiling.max(Some(transfer.value));

        let domain = eip712_domain! { name: "Permit2", chain_id: self.node.chain_id, verifying_contract: PERMIT2, };
        let (amount, deadline) = (U256::from(transfer.value.atomic()), U256::from(transfer.valid_before_seconds));
        let (nonce, to) = (proof_data.nonce.into(), super::parse_address(&transfer.to)?);
        let (proxy, digest) = match facilitator.map(super::parse_address).transpose()? {
            None => {
                let (permitted, witness) =
                    (exact::TokenPermissions { token, amount }, exact::Witness { to, validAfter: U256::ZERO });
                (
                    EXACT_PROXY,
                    exact::PermitWitnessTransferFrom { permitted, spender: EXACT_PROXY, nonce, deadline, witness }
                        .eip712_signing_hash(&domain),
                )
            }
            Some(facilitator) => {
                let (permitted, witness) = (
                    upto::TokenPermissions { token, amount },
                    upto::Witness { to, facilitator, validAfter: U256::ZERO },
                );
                (
                    UPTO_PROXY,
                    upto::PermitWitnessTransferFrom { permitted, spender: UPTO_PROXY, nonce, deadline, witness }
                        .eip712_signing_hash(&domain),
                )
            }
        };
        transfer.signature = key.sign(digest).into();
        let allowance = abi::Permit { owner, spender: PERMIT2, value: amount, nonce: permit_nonce, deadline };
        let permit = Permit {
            transfer,
            token: self.network.usdc.into(),
            proxy: proxy.to_string(),
            facilitator: facilitator.map(Into::into),
            allowance_spender: PERMIT2.to_string(),
            allowance_nonce: permit_nonce.try_into().map_err(|_| Error::InvalidResponse("nonces"))?,
            allowance_signature: key.sign(allowance.eip712_signing_hash(&self.domain)).into(),
        };
        Ok((Signed::Permit2(permit), proof_data.to_signature_record()))
    }
}

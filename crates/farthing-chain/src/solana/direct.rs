//! Sending USDC with no seller. The wallet pays the fee, and the rent of a token account that the recipient lacks.

use farthing_core::signing::{Memo, Method, SignatureRecord};
use farthing_signer::SolanaKey;

use super::transaction::derive_token_account;
use super::{Solana, parse_address};
use crate::coin::format_coin;
use crate::transaction::Body;
use crate::{Error, PaymentRequest, PreparedTransaction, Result, SignedTransaction};

/// One signature, and a few lamports of priority.
const FEE_LAMPORTS: u64 = 5_010;
/// The ceiling on the fee and rent of one transaction, five times a token account's rent. The RPC's rent is untrusted.
const MAX_FEE_LAMPORTS: u64 = 10_000_000;
const TOKEN_ACCOUNT_BYTES: usize = 165;

impl Solana {
    pub(super) async fn prepare_transaction(
        &self,
        key: &SolanaKey,
        request: PaymentRequest<'_>,
    ) -> Result<(PreparedTransaction, SignatureRecord)> {
        let Method::Direct { memo } = request.method else { return Err(Error::Unsignable("not a transfer")) };
        let (sender, recipient) = (key.address(), parse_address(&request.terms.pay_to)?);
        let (sender_balances, recipient_balances, sender_rent, account_rent) = tokio::try_join!(
            self.node.get_account_balances(sender, self.get_payer(sender).account),
            self.node.get_account_balances(recipient, derive_token_account(&recipient, &self.mint)),
            self.node.get_rent_exemption(0),
            self.node.get_rent_exemption(TOKEN_ACCOUNT_BYTES),
        )?;
        if recipient_balances.is_token_account {
            return Err(Error::Unsignable(
                "the address is a token account; give the address of the wallet that owns it",
            ));
        }
        // A recipient can close the account and keep its rent, repeatedly, so each opening needs approval.
        let opens_account = recipient_balances.usdc.is_none();
        let format = |lamports: u64| format_coin(self.network, lamports.into());
        if opens_account && !request.is_approved {
            return Err(Error::NoTokenAccount(format(account_rent)));
        }
        let max_fee = FEE_LAMPORTS.saturating_add(if opens_account { account_rent } else { 0 });
        if max_fee > MAX_FEE_LAMPORTS {
            return Err(Error::FeeTooHigh { fee: format(max_fee), ceiling: format(MAX_FEE_LAMPORTS) });
        }

        let memo = memo.clone().map_or(Memo::Forbidden, Memo::Exactly);
        let (unsigned, proof_data) = self.build_transaction(sender, sender, &memo, opens_account, request).await?;
        let signature = key.sign(&unsigned.message());
        let signature_record = proof_data.into_signature_record(signature, request.now);
        let signed = SignedTransaction {
            id: signature.to_string(),
            nonce: None,
            raw: unsigned.with_signature(signature)?,
            amount: request.terms.amount,
            max_fee,
            expires_at: signature_record.expires_at,
        };
        let prepared = PreparedTransaction {
            network: self.network,
            usdc_balance: sender_balances.usdc.unwrap_or_default(),
            coin_balance: sender_balances.lamports.into(),
            min_coin_balance: sender_rent.into(),
            body: Body::Solana(signed),
        };
        Ok((prepared, signature_record))
    }

    /// A node's simulation rejects a transaction that has already been processed, so an error is checked by id.
    pub(super) async fn broadcast_transaction(&self, transaction: &SignedTransaction) -> Result<()> {
        match self.node.send_transaction(&transaction.raw).await {
            Err(rpc_error @ Error::RpcError { .. }) => {
                self.node.get_transaction(&transaction.id).await?.map(drop).ok_or(rpc_error)
            }
            result => result,
        }
    }
}

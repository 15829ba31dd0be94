//! The contracts in `contracts/Permit2.sol`.

use alloy_primitives::{Address, address};

pub const ADDRESS: Address = address!("0x000000000022D473030F116dDEE9F6B43aC78BA3");
pub const EXACT_PROXY: Address = address!("0x402085c248EeA27D92E8b30b2C58ed07f9E20001");
pub const UPTO_PROXY: Address = address!("0x4020A4f3b7b90ccA423B9fabCc0CE57C6C240002");
pub const RUNTIME_CODE_HEX: [(Address, &str); 3] = [
    (ADDRESS, include_str!("../../../contracts/Permit2.hex")),
    (EXACT_PROXY, include_str!("../../../contracts/ExactProxy.hex")),
    (UPTO_PROXY, include_str!("../../../contracts/UptoProxy.hex")),
];

alloy_sol_types::sol! {
    struct TokenPermissions { address token; uint256 amount; }
    struct Transfer { TokenPermissions permitted; uint256 nonce; uint256 deadline; }
    struct TokenPermit { uint256 value; uint256 deadline; bytes32 r; bytes32 s; uint8 v; }
    struct ExactWitness { address to; uint256 validAfter; }
    struct UptoWitness { address to; address facilitator; uint256 validAfter; }

    error InvalidSigner();
    error Permit2612AmountMismatch();

    interface Exact {
        function settle(Transfer transfer, address owner, ExactWitness witness, bytes signature);
        function settleWithPermit(
            TokenPermit permit, Transfer transfer, address owner, ExactWitness witness, bytes signature
        );
    }

    interface Upto {
        function settle(Transfer transfer, uint256 amount, address owner, UptoWitness witness, bytes signature);
        function settleWithPermit(
            TokenPermit permit, Transfer transfer, uint256 amount, address owner, UptoWitness witness, bytes signature
        );
    }
}

//! The token in `contracts/Usdc.sol`.

use alloy_primitives::{Address, address};

pub const ADDRESS: Address = address!("0x036CbD53842c5426634e7929541eC2318f3dCF7e");
pub const DOMAIN_NAME: &str = "USDC";
pub const DOMAIN_VERSION: &str = "2";
pub const RUNTIME_CODE_HEX: &str = include_str!("../../../contracts/Usdc.hex");

alloy_sol_types::sol! {
    function mint(address to, uint256 value);
    function balanceOf(address owner) returns (uint256);
    function allowance(address owner, address spender) returns (uint256);
    function transferWithAuthorization(
        address from,
        address to,
        uint256 value,
        uint256 validAfter,
        uint256 validBefore,
        bytes32 nonce,
        uint8 v,
        bytes32 r,
        bytes32 s
    );
}

//! The ABI of the USDC functions, events and EIP-712 types in use.

alloy_sol_types::sol! {
    struct TransferWithAuthorization {
        address from;
        address to;
        uint256 value;
        uint256 validAfter;
        uint256 validBefore;
        bytes32 nonce;
    }

    struct Permit {
        address owner;
        address spender;
        uint256 value;
        uint256 nonce;
        uint256 deadline;
    }

    function balanceOf(address owner) returns (uint256);
    function nonces(address owner) returns (uint256);
    function authorizationState(address authorizer, bytes32 nonce) returns (bool);
    function transfer(address to, uint256 value) returns (bool);
    #[allow(clippy::too_many_arguments)]
    function transferWithAuthorization(
        address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce,
        uint8 v, bytes32 r, bytes32 s
    );

    event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce);
    event AuthorizationCanceled(address indexed authorizer, bytes32 indexed nonce);
    event Transfer(address indexed from, address indexed to, uint256 value);
}

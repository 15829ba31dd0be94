// SPDX-License-Identifier: MIT OR Apache-2.0
//
// Permit2.hex, ExactProxy.hex and UptoProxy.hex are these contracts' runtime code, built with solc 0.8.39:
//
//   solc --bin-runtime --optimize --optimize-runs 200 --evm-version cancun --no-cbor-metadata Permit2.sol
//
// The code is installed without running a constructor, so nothing may rely on one.
pragma solidity 0.8.39;

struct TokenPermissions {
    address token;
    uint256 amount;
}

struct PermitTransferFrom {
    TokenPermissions permitted;
    uint256 nonce;
    uint256 deadline;
}

struct TransferDetails {
    address to;
    uint256 requestedAmount;
}

/// An EIP-2612 signature that gives Permit2 its allowance.
struct TokenPermit {
    uint256 value;
    uint256 deadline;
    bytes32 r;
    bytes32 s;
    uint8 v;
}

interface Token {
    function transferFrom(address from, address to, uint256 value) external returns (bool);

    function permit(address owner, address spender, uint256 value, uint256 deadline, uint8 v, bytes32 r, bytes32 s)
        external;
}

/// A mock of the part of Permit2 that x402 uses: one transfer with a witness and a 65-byte EOA signature.
contract Permit2 {
    bytes32 private constant DOMAIN_TYPEHASH =
        keccak256("EIP712Domain(string name,uint256 chainId,address verifyingContract)");
    bytes32 private constant PERMISSIONS_TYPEHASH = keccak256("TokenPermissions(address token,uint256 amount)");
    /// The spender supplies the rest of the type.
    string private constant TYPE_START =
        "PermitWitnessTransferFrom(TokenPermissions permitted,address spender,uint256 nonce,uint256 deadline,";

    mapping(address owner => mapping(uint256 word => uint256)) public nonceBitmap;

    event UnorderedNonceInvalidation(address indexed owner, uint256 word, uint256 mask);

    error SignatureExpired(uint256 deadline);
    error InvalidAmount(uint256 maxAmount);
    error InvalidNonce();
    error InvalidSignatureLength();
    error InvalidSigner();

    function DOMAIN_SEPARATOR() public view returns (bytes32) {
        return keccak256(abi.encode(DOMAIN_TYPEHASH, keccak256("Permit2"), block.chainid, address(this)));
    }

    function permitWitnessTransferFrom(
        PermitTransferFrom memory permit,
        TransferDetails memory details,
        address owner,
        bytes32 witness,
        string memory witnessType,
        bytes memory signature
    ) external {
        require(block.timestamp <= permit.deadline, SignatureExpired(permit.deadline));
        require(details.requestedAmount <= permit.permitted.amount, InvalidAmount(permit.permitted.amount));
        spendNonce(owner, permit.nonce);
        bytes32 typeHash = keccak256(abi.encodePacked(TYPE_START, witnessType));
        bytes32 permitted = keccak256(abi.encode(PERMISSIONS_TYPEHASH, permit.permitted));
        bytes memory message = abi.encode(typeHash, permitted, msg.sender, permit.nonce, permit.deadline, witness);
        requireSignature(owner, keccak256(message), signature);
        require(Token(permit.permitted.token).transferFrom(owner, details.to, details.requestedAmount));
    }

    function invalidateUnorderedNonces(uint256 word, uint256 mask) external {
        nonceBitmap[msg.sender][word] |= mask;
        emit UnorderedNonceInvalidation(msg.sender, word, mask);
    }

    function spendNonce(address owner, uint256 nonce) private {
        uint256 bit = 1 << (nonce & 0xff);
        require(nonceBitmap[owner][nonce >> 8] & bit == 0, InvalidNonce());
        nonceBitmap[owner][nonce >> 8] |= bit;
    }

    function requireSignature(address signer, bytes32 message, bytes memory signature) private view {
        require(signature.length == 65, InvalidSignatureLength());
        (bytes32 r, bytes32 s) = abi.decode(signature, (bytes32, bytes32));
        bytes32 digest = keccak256(abi.encodePacked("\x19\x01", DOMAIN_SEPARATOR(), message));
        address recovered = ecrecover(digest, uint8(signature[64]), r, s);
        require(recovered != address(0) && recovered == signer, InvalidSigner());
    }
}

/// A mock x402 proxy: the spender that a payer authorizes. It pays only the address in the witness.
abstract contract Proxy {
    Permit2 public constant PERMIT2 = Permit2(0x000000000022D473030F116dDEE9F6B43aC78BA3);

    event Settled();
    event SettledWithPermit();

    error InvalidAmount();
    error PaymentTooEarly();
    error Permit2612AmountMismatch();

    function witnessType() internal pure virtual returns (string memory);

    /// If the token rejects the permit, the payment uses the existing allowance.
    function allow(TokenPermit memory signed, TokenPermissions memory permitted, address owner) internal {
        require(signed.value == permitted.amount, Permit2612AmountMismatch());
        Token token = Token(permitted.token);
        try token.permit(owner, address(PERMIT2), signed.value, signed.deadline, signed.v, signed.r, signed.s) {}
            catch {}
    }

    function pay(
        PermitTransferFrom memory permit,
        TransferDetails memory details,
        address owner,
        uint256 validAfter,
        bytes memory witness,
        bytes memory signature
    ) internal {
        require(details.requestedAmount > 0, InvalidAmount());
        require(block.timestamp >= validAfter, PaymentTooEarly());
        bytes32 hash = keccak256(bytes.concat(keccak256(bytes(witnessType())), witness));
        string memory typeEnd =
            string.concat("Witness witness)TokenPermissions(address token,uint256 amount)", witnessType());
        PERMIT2.permitWitnessTransferFrom(permit, details, owner, hash, typeEnd, signature);
    }
}

/// Anyone may settle, for the whole amount.
contract ExactProxy is Proxy {
    struct Witness {
        address to;
        uint256 validAfter;
    }

    function settle(PermitTransferFrom memory permit, address owner, Witness memory witness, bytes memory signature)
        external
    {
        payAll(permit, owner, witness, signature);
        emit Settled();
    }

    function settleWithPermit(
        TokenPermit memory allowance,
        PermitTransferFrom memory permit,
        address owner,
        Witness memory witness,
        bytes memory signature
    ) external {
        allow(allowance, permit.permitted, owner);
        payAll(permit, owner, witness, signature);
        emit SettledWithPermit();
    }

    function payAll(PermitTransferFrom memory permit, address owner, Witness memory witness, bytes memory signature)
        private
    {
        TransferDetails memory details = TransferDetails(witness.to, permit.permitted.amount);
        pay(permit, details, owner, witness.validAfter, abi.encode(witness), signature);
    }

    function witnessType() internal pure override returns (string memory) {
        return "Witness(address to,uint256 validAfter)";
    }
}

/// Only the facilitator in the witness may settle, for as much of the amount as it chooses.
contract UptoProxy is Proxy {
    struct Witness {
        address to;
        address facilitator;
        uint256 validAfter;
    }

    error UnauthorizedFacilitator();

    function settle(
        PermitTransferFrom memory permit,
        uint256 amount,
        address owner,
        Witness memory witness,
        bytes memory signature
    ) external {
        payPart(permit, amount, owner, witness, signature);
        emit Settled();
    }

    function settleWithPermit(
        TokenPermit memory allowance,
        PermitTransferFrom memory permit,
        uint256 amount,
        address owner,
        Witness memory witness,
        bytes memory signature
    ) external {
        allow(allowance, permit.permitted, owner);
        payPart(permit, amount, owner, witness, signature);
        emit SettledWithPermit();
    }

    function payPart(
        PermitTransferFrom memory permit,
        uint256 amount,
        address owner,
        Witness memory witness,
        bytes memory signature
    ) private {
        require(msg.sender == witness.facilitator, UnauthorizedFacilitator());
        pay(permit, TransferDetails(witness.to, amount), owner, witness.validAfter, abi.encode(witness), signature);
    }

    function witnessType() internal pure override returns (string memory) {
        return "Witness(address to,address facilitator,uint256 validAfter)";
    }
}

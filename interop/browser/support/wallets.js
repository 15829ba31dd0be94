// Mock browser wallets with real signatures. Keys stay in this process; the page uses the same API as for an extension.
import assert from "node:assert/strict";
import { generateKeyPairSync, sign } from "node:crypto";
import { base58 } from "@scure/base";
import { createWalletClient, http } from "viem";
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts";
import { announceEvmWallet, registerSolanaWallet } from "./in-page.js";

const ICON = `data:image/svg+xml,${encodeURIComponent('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle cx="1" cy="1" r="1" fill="teal"/></svg>')}`;
const SIGNATURE_BYTES = 64;
const KEY_BYTES = 32;

/** Injects a wallet that supports only Ethereum until a page adds a chain. It broadcasts to `rpcUrl`, ignoring the page's RPC URL. */
export async function injectEvmWallet(context, rpcUrl) {
  const account = privateKeyToAccount(generatePrivateKey());
  const knownChainIds = new Set(["0x1"]);
  let activeChainId = "0x1";
  /** `onPrompt` simulates the user: it can delay or throw a provider error. */
  const wallet = { address: account.address, promptCount: 0, onPrompt: async () => {} };
  const promptUser = () => wallet.onPrompt(++wallet.promptCount);

  const methods = {
    eth_requestAccounts: () => [account.address.toLowerCase()],
    eth_chainId: () => activeChainId,
    wallet_addEthereumChain: ({ chainId }) => void knownChainIds.add(chainId),
    wallet_switchEthereumChain({ chainId }) {
      if (!knownChainIds.has(chainId)) throw { code: 4902, message: "Unrecognized chain" };
      activeChainId = chainId;
    },
    async eth_signTypedData_v4(_address, json) {
      const typedData = JSON.parse(json);
      assert.equal(BigInt(typedData.domain.chainId), BigInt(activeChainId));
      await promptUser();
      return account.signTypedData(typedData);
    },
    async eth_sendTransaction({ to, data, chainId }) {
      assert.equal(chainId, activeChainId);
      await promptUser();
      return createWalletClient({ account, transport: http(rpcUrl) }).sendTransaction({ to, data, chain: null });
    },
  };
  await context.exposeFunction("evmWallet", async ({ method, params = [] }) => {
    try {
      return { result: await methods[method](...params) };
    } catch ({ code, message }) {
      return { error: { code, message } };
    }
  });
  await context.addInitScript(announceEvmWallet, ICON);
  return wallet;
}

export async function injectSolanaWallet(context) {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const key = Buffer.from(publicKey.export({ format: "jwk" }).x, "base64url");
  await context.exposeFunction("solanaWallet", (bytes, chain) => {
    assert.equal(chain, "solana:devnet");
    // Signatures precede the message, in the order of the account keys that follow its short header.
    const transaction = Buffer.from(bytes);
    const message = transaction.subarray(1 + transaction[0] * SIGNATURE_BYTES);
    const signerIndex = Math.floor(message.indexOf(key) / KEY_BYTES);
    sign(null, message, privateKey).copy(transaction, 1 + signerIndex * SIGNATURE_BYTES);
    return [...transaction];
  });
  const address = base58.encode(key);
  await context.addInitScript(registerSolanaWallet, { icon: ICON, address });
  return { address };
}

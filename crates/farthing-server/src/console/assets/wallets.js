// Discovers browser wallets: by EIP-6963 on EVM networks and by the Wallet Standard on Solana.

/**
 * @typedef {{ request(call: { method: string, params?: unknown[] }): Promise<any> }} Provider
 * @typedef {{ name: string, icon: string, provider: Provider }} EvmWallet
 * @typedef {{ chainId: string, chainName: string }} Chain The parameter of `wallet_addEthereumChain`.
 * @typedef {{ name: string, icon: string, features: Record<string, any> }} SolanaWallet
 */

const USER_REJECTED_CODE = 4001;
const UNKNOWN_CHAIN_CODE = 4902;
/** User rejected, unauthorized, unsupported method and invalid params: each implies that nothing was broadcast. */
const NOT_BROADCAST_CODES = [USER_REJECTED_CODE, 4100, 4200, -32602];

/** @param {(wallet: EvmWallet) => void} onWallet */
export function findEvmWallets(onWallet) {
  const seen = new Set();
  window.addEventListener("eip6963:announceProvider", (event) => {
    const { info, provider } = /** @type {CustomEvent} */ (event).detail;
    if (seen.has(info.uuid)) return;
    seen.add(info.uuid);
    onWallet({ name: info.name, icon: info.icon, provider });
  });
  window.dispatchEvent(new Event("eip6963:requestProvider"));
}

/** @param {(wallet: SolanaWallet) => void} onWallet */
export function findSolanaWallets(onWallet) {
  const seen = new Set();
  const app = {
    /** @param {SolanaWallet[]} wallets */
    register(...wallets) {
      for (const wallet of wallets) {
        if (!seen.has(wallet) && "solana:signTransaction" in wallet.features) onWallet(wallet);
        seen.add(wallet);
      }
      return () => {};
    },
  };
  window.addEventListener("wallet-standard:register-wallet", (event) => /** @type {CustomEvent} */ (event).detail(app));
  window.dispatchEvent(new CustomEvent("wallet-standard:app-ready", { detail: app }));
}

/**
 * Connects and switches the wallet to `chain`, adding the chain first if it is unknown.
 * @param {Provider} provider
 * @param {Chain} chain
 * @returns {Promise<string[]>} the connected addresses
 */
export async function connectEvm(provider, chain) {
  const addresses = await provider.request({ method: "eth_requestAccounts" });
  const switchChain = () => provider.request({ method: "wallet_switchEthereumChain", params: [{ chainId: chain.chainId }] });
  await switchChain().catch(async (error) => {
    if (getErrorCode(error) !== UNKNOWN_CHAIN_CODE) throw error;
    await provider.request({ method: "wallet_addEthereumChain", params: [chain] });
    await switchChain();
  });
  if (BigInt(await provider.request({ method: "eth_chainId" })) !== BigInt(chain.chainId)) {
    throw new Error(`Switch your wallet to ${chain.chainName}, then try again.`);
  }
  return addresses;
}

/** @param {unknown} error */
export const isUserRejection = (error) => getErrorCode(error) === USER_REJECTED_CODE;

/** @param {unknown} error */
export const failedBeforeBroadcast = (error) => NOT_BROADCAST_CODES.includes(getErrorCode(error));

/**
 * MetaMask Mobile nests the code in `data.originalError`.
 * @param {any} error
 * @returns {number}
 */
const getErrorCode = (error) => error?.data?.originalError?.code ?? error?.code;

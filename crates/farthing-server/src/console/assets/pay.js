// Pays for a purchase from a browser wallet. The wallet only signs: farthing records the payment and then sends it.
import { addWalletButton, postStep, showStatus, panelConfig } from "./panel.js";
import { connectEvm, findEvmWallets, findSolanaWallets } from "./wallets.js";

const { chain } = panelConfig;
if (chain) {
  findEvmWallets((wallet) => addWalletButton("Pay", wallet, () => payOnEvm(wallet.provider, chain)));
} else {
  findSolanaWallets((wallet) => addWalletButton("Pay", wallet, () => payOnSolana(wallet)));
}

/**
 * @param {import("./wallets.js").Provider} provider
 * @param {import("./wallets.js").Chain} chain
 */
async function payOnEvm(provider, chain) {
  const [payer] = await connectEvm(provider, chain);
  await signAndSubmit(payer, (typedData) => provider.request({ method: "eth_signTypedData_v4", params: [payer, JSON.stringify(typedData)] }));
}

/** @param {import("./wallets.js").SolanaWallet} wallet */
async function payOnSolana({ features }) {
  const [account] = (await features["standard:connect"].connect()).accounts;
  await signAndSubmit(account?.address, async ({ transaction }) => {
    const [{ signedTransaction }] = await features["solana:signTransaction"].signTransaction({
      account,
      chain: panelConfig.testnet ? "solana:devnet" : "solana:mainnet",
      transaction: Uint8Array.from(atob(transaction), (character) => character.charCodeAt(0)),
    });
    return btoa(String.fromCharCode(...signedTransaction));
  });
}

/**
 * @param {string | undefined} payer
 * @param {(toSign: any) => Promise<string>} signPayload
 */
async function signAndSubmit(payer, signPayload) {
  if (!payer) throw new Error("Your wallet shared no account. Unlock it, then try again.");
  const { ticket, toSign } = await postStep("draft", { payer });
  const signed = await signPayload(toSign);
  showStatus("Paying the seller…");
  location.assign((await postStep("signed", { ticket, signed })).next);
}

// Sends a prepared transfer from the payer's browser wallet, which is prompted at most once.
import { formatError, addWalletButton, postStep, showStatus, panelConfig } from "./panel.js";
import { connectEvm, findEvmWallets, failedBeforeBroadcast } from "./wallets.js";

const chain = /** @type {import("./wallets.js").Chain} */ (panelConfig.chain);
/** @type {{ from: string, to: string, data: string, value: string }} */
const transaction = panelConfig.task.transaction;

findEvmWallets((wallet) => addWalletButton("Sign", wallet, () => sendTransfer(wallet.provider)));

/** @param {import("./wallets.js").Provider} provider */
async function sendTransfer(provider) {
  const addresses = await connectEvm(provider, chain);
  if (!addresses.some((address) => address.toLowerCase() === transaction.from.toLowerCase())) {
    throw new Error(`This transfer is from ${transaction.from}. Choose that account in your wallet, then try again.`);
  }
  if ((await postStep("begin")).maySign) await submitHash(await requestTransaction(provider));
  location.assign(panelConfig.task.path);
}

/**
 * After an error that does not rule out a broadcast, only the owner can allow another prompt.
 * @param {import("./wallets.js").Provider} provider
 * @returns {Promise<string>} the transaction's hash
 */
async function requestTransaction(provider) {
  try {
    return await provider.request({ method: "eth_sendTransaction", params: [{ ...transaction, chainId: chain.chainId }] });
  } catch (error) {
    if (!failedBeforeBroadcast(error)) {
      throw new Error(`Your wallet reported: ${formatError(error)} Check whether it sent the transfer, then reload this page.`, { cause: error });
    }
    await postStep("cancel");
    throw error;
  }
}

/** @param {string} hash */
async function submitHash(hash) {
  showStatus("Sent. Checking with the network…");
  await postStep("submit", { hash }).catch((error) => {
    throw new Error(`Your wallet sent ${hash}, but it was not recorded: ${formatError(error)} Reload this page and enter that hash.`);
  });
}

// The wallet panel: lists browser wallets, runs one task at a time and shows its status.
import { isUserRejection } from "./wallets.js";

/** @param {string} id */
const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {{ csrf: string, chain: import("./wallets.js").Chain | null, testnet: boolean, task: any }} */
export const panelConfig = JSON.parse(getElement("wallet-panel").dataset.setup ?? "");

/**
 * @param {string} text
 * @param {"info" | "bad"} severity
 */
export function showStatus(text, severity = "info") {
  Object.assign(getElement("wallet-status"), { textContent: text, className: `banner ${severity}` });
}

/**
 * Adds a button for a wallet. `name` and `icon` are untrusted, so they are rendered only as text and an image source.
 * @param {string} actionLabel
 * @param {{ name: string, icon: string }} wallet
 * @param {() => Promise<void>} task navigates away on success
 */
export function addWalletButton(actionLabel, { name, icon }, task) {
  const button = Object.assign(document.createElement("button"), { type: "button" });
  button.append(Object.assign(document.createElement("img"), { src: icon, alt: "" }), `${actionLabel} with ${name}`);
  button.addEventListener("click", async () => {
    setBusy(true);
    showStatus(`Continue in ${name}.`);
    try {
      await task();
    } catch (error) {
      showStatus(formatError(error), "bad");
      setBusy(false);
    }
  });
  getElement("wallets").append(button);
  getElement("no-wallet").hidden = true;
}

/**
 * Posts `fields` and the CSRF token to the task's `step` endpoint.
 * @param {string} step
 * @param {Record<string, string>} fields
 * @returns {Promise<any>}
 */
export async function postStep(step, fields = {}) {
  const body = new URLSearchParams({ ...fields, csrf: panelConfig.csrf });
  const response = await fetch(`${panelConfig.task.path}/${step}`, { method: "POST", body, keepalive: true });
  const responseBody = await response.json().catch(() => ({ message: "Your sign-in has ended. Reload this page." }));
  if (!response.ok) throw new Error(responseBody.message);
  return responseBody;
}

/** @param {any} error */
export function formatError(error) {
  return isUserRejection(error) ? "You declined in your wallet. Nothing was sent." : String(error?.message ?? error);
}

/** @param {boolean} isBusy */
function setBusy(isBusy) {
  for (const button of getElement("wallets").querySelectorAll("button")) button.disabled = isBusy;
}

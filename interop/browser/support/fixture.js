// The sandbox and browser shared by the tests of one file, and the per-test fixture.
import { after } from "node:test";
import { launchBrowser, openTab } from "./chromium.js";
import { createWallet, startSandbox } from "./farthing.js";

export const [sandbox, browser] = await Promise.all([startSandbox(), launchBrowser()]);
after(() => Promise.all([sandbox.stop(), browser.close()]));

/** Creates a wallet, its agent, and a tab that is not signed in. */
export async function createFixture(t, networks) {
  const wallet = await createWallet(t, sandbox, networks);
  return { wallet, agent: await wallet.startAgent(), page: await openTab(t, browser) };
}

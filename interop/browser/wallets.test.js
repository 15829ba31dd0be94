// The owner signs with a browser wallet, while farthing has a zero balance.
import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { after, test } from "node:test";
import { startArc } from "./support/arc.js";
import { auditPage, clickControl, waitForText, signIn } from "./support/chromium.js";
import { sandbox, createFixture } from "./support/fixture.js";
import { injectEvmWallet, injectSolanaWallet } from "./support/wallets.js";

const arc = await startArc();
after(arc.stop);

const rejectWithCode = (code) => () => Promise.reject({ code, message: "The request failed." });

for (const [network, path, injectWallet] of [["base-sepolia", "/evm/report", injectEvmWallet], ["solana-devnet", "/sol/report", injectSolanaWallet]]) {
  test(`a browser wallet pays for a purchase on ${network}`, async (t) => {
    const { wallet, agent, page } = await createFixture(t);
    const { address } = await injectWallet(page.context());
    await sandbox.fund(network, address);
    const { pay_link } = await agent.pay(path);
    await signIn(page, wallet);
    await page.goto(pay_link);
    await auditPage(page, `pay-${network}`);
    await clickControl(page, "Pay with Test Wallet");
    await waitForText(page, "Paid and delivered");

    const { outcome, paid, payment, result } = await agent.pay(path);
    assert.deepEqual([outcome, paid, payment.payer, result.title], ["ok", true, address, "The umbrella market"]);
  });
}

/** Prepares a $1.25 transfer on Arc and opens its page. `payer` defaults to the injected wallet. */
async function openPreparedTransfer(t, recipient, payer) {
  const { wallet, agent, page } = await createFixture(t, `arc-testnet=${arc.rpcUrl}`);
  const signer = await injectEvmWallet(page.context(), arc.rpcUrl);
  await arc.fund(signer.address, 5_000_000n);
  const transferArgs = { request_key: "invoice-17", payer_wallet: payer ?? signer.address, recipient, amount_usdc: "1.25", purpose: "Invoice 17" };
  const { signing_url } = await agent.callTool("arc_payment", transferArgs);
  await signIn(page, wallet);
  await page.goto(signing_url);
  return { page, signer, getState: async () => (await agent.callTool("arc_payment", transferArgs)).state };
}

test("an Arc transfer is sent once despite a user rejection, a double click and a second tab", async (t) => {
  const recipient = `0x${"11".repeat(20)}`;
  const { page, signer, getState } = await openPreparedTransfer(t, recipient);
  const secondTab = await page.context().newPage();
  await secondTab.goto(page.url());
  await page.bringToFront();
  signer.onPrompt = rejectWithCode(4001);
  await clickControl(page, "Sign with Test Wallet");
  await waitForText(page, "You declined in your wallet");
  await auditPage(page, "transfer-ready");
  assert.equal(await getState(), "READY");

  const userEvents = new EventEmitter();
  signer.onPrompt = () => (userEvents.emit("prompted"), once(userEvents, "confirmed"));
  await Promise.all([once(userEvents, "prompted"), page.getByRole("button", { name: "Sign with Test Wallet" }).dblclick()]);
  await clickControl(secondTab, "Sign with Test Wallet");
  await waitForText(secondTab, "already been asked to sign");
  await auditPage(secondTab, "transfer-asked");
  userEvents.emit("confirmed");
  await waitForText(page, "Transfer complete");
  await auditPage(page, "transfer-committed");
  assert.deepEqual([await getState(), signer.promptCount, await arc.getBalance(recipient)], ["COMMITTED", 2, 1_250_000n]);

  await clickControl(page, "Transfers");
  await auditPage(page, "transfers-full");
});

test("after an ambiguous wallet error, another prompt requires the owner's confirmation", async (t) => {
  const { page, signer } = await openPreparedTransfer(t, `0x${"22".repeat(20)}`);
  signer.onPrompt = rejectWithCode(-32603);
  await clickControl(page, "Sign with Test Wallet");
  await waitForText(page, "Check whether it sent the transfer");
  await clickControl(page, "Sign with Test Wallet");
  await clickControl(page, "My wallet shows nothing");
  await waitForText(page, "Sign with Test Wallet");
  assert.equal(signer.promptCount, 1);
});

test("a hash that has no receipt is not replaced by another that has none", async (t) => {
  const { page } = await openPreparedTransfer(t, `0x${"55".repeat(20)}`);
  const submitHash = async (byte) => {
    await page.getByLabel("Transaction hash").fill(`0x${byte.repeat(32)}`);
    await clickControl(page, "Check this transaction");
  };
  await page.getByText("I have already sent it").click();
  await submitHash("5a");
  await clickControl(page, "Taking too long?");
  await submitHash("5b");
  await page.getByRole("alert").waitFor();
  await waitForText(page, "5a".repeat(32));
  await auditPage(page, "transfer-stuck");
});

test("a wallet that is not the payer is not prompted to sign", async (t) => {
  const { page, signer } = await openPreparedTransfer(t, `0x${"33".repeat(20)}`, `0x${"44".repeat(20)}`);
  await clickControl(page, "Sign with Test Wallet");
  await waitForText(page, "Choose that account in your wallet");
  assert.equal(signer.promptCount, 0);
});

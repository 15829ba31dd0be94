// The owner's console workflows, from setup of an empty wallet to ledger export.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { auditPage, clickControl, waitForText, signIn } from "./support/chromium.js";
import { sandbox, createFixture } from "./support/fixture.js";

const PASSPHRASE = "four quite unrelated words";

test("first run: fund, back up, set limits, turn spending on, and sign in again by passphrase", async (t) => {
  const { wallet, agent, page } = await createFixture(t);
  const { origin } = new URL((await agent.pay("/evm/weather")).pay_link);
  await page.goto(`${origin}/setup`);
  await auditPage(page, "sign-in");
  await signIn(page, wallet);
  await waitForText(page, "Set up your wallet");
  await auditPage(page, "setup");

  await clickControl(page, "Add money");
  await waitForText(page, "$0.00");
  await auditPage(page, "fund");
  await clickControl(page, "I have sent it");
  await waitForText(page, "Watching for your money");
  await sandbox.fund("base-sepolia", await page.locator(".address").innerText());
  await waitForText(page, "$5.00 has arrived");
  await clickControl(page, "Continue");

  await clickControl(page, "Back up");
  await auditPage(page, "phrase");
  assert.equal((await page.locator(".phrase li").allInnerTexts()).join(" "), (await wallet.runCommand("wallet", "export")).phrase);
  await page.getByRole("checkbox").check();
  await clickControl(page, "Finish backup");

  await clickControl(page, "Set limits");
  await page.getByLabel("Per payment").fill("0,50");
  await clickControl(page, "Save limits");
  await waitForText(page, "a comma can mean cents or thousands");
  await auditPage(page, "limits");
  await page.getByLabel("Per payment").fill("0.50");
  await clickControl(page, "Save limits");
  await waitForText(page, "Limits saved");
  await page.getByText("Turn spending on").click();
  await clickControl(page, "Yes, let them pay");
  await waitForText(page, "Spending is on");
  assert.equal((await agent.pay("/evm/report")).outcome, "ok");

  await clickControl(page, "Security");
  await auditPage(page, "security");
  for (const label of ["New passphrase", "Type it again"]) await page.getByLabel(label).fill(PASSPHRASE);
  await clickControl(page, "Save passphrase");
  await clickControl(page, "Sign out");
  await page.getByLabel("Passphrase").waitFor();
  await page.goto(`${origin}/limits`);
  await page.getByLabel("Passphrase").fill(PASSPHRASE);
  await clickControl(page, "Sign in");
  await clickControl(page, "Stop all spending");
  await waitForText(page, "Spending is off");
  assert.equal((await agent.pay("/evm/report")).reason, "spend_disabled");
});

test("the owner approves one purchase, after funding the wallet, and denies another", async (t) => {
  const { wallet, agent, page } = await createFixture(t);
  const [approved, denied] = [await agent.pay("/evm/echo", { method: "POST", body: { text: "<b>hello</b>" } }), await agent.pay("/evm/report")];
  await page.goto(approved.pay_link);
  await signIn(page, wallet);
  await waitForText(page, "<b>hello</b>");
  await clickControl(page, "Approve and pay");
  await waitForText(page, "Nothing was paid");
  await auditPage(page, "pay-unfunded");
  await wallet.fund();
  await clickControl(page, "Approve and pay");
  await waitForText(page, "Paid and delivered");
  await auditPage(page, "payment");
  assert.equal((await agent.callTool("get_payment", { payment_id: approved.payment_id })).outcome, "ok");

  await clickControl(page, "Approvals");
  await auditPage(page, "approvals");
  await clickControl(page, "/evm/report");
  await clickControl(page, "Deny");
  await waitForText(page, "You denied this payment");
  assert.equal((await agent.callTool("get_payment", { payment_id: denied.payment_id })).reason, "denied");
});

test("the owner approves a first transfer from the agents' wallet", async (t) => {
  const { wallet, agent, page } = await createFixture(t);
  await Promise.all([wallet.fund(), wallet.runCommand("spend", "on")]);
  const transferArgs = { to: `0x${"11".repeat(20)}`, amount_usdc: "0.05", network: "base-sepolia", request_key: "tip", memo: "Thanks" };
  await page.goto((await agent.callTool("send_payment", transferArgs)).pay_link);
  await signIn(page, wallet);
  await waitForText(page, "First payment to this address");
  await auditPage(page, "send-waiting");
  await clickControl(page, "Approve and pay");
  await waitForText(page, "The money has reached the payee");
  await auditPage(page, "send-done");
  assert.equal((await agent.callTool("send_payment", transferArgs)).paid, true);
});

test("list pages render empty and populated, and the CSV export applies the filter", async (t) => {
  const { wallet, agent, page } = await createFixture(t);
  await wallet.runCommand("spend", "on");
  const { origin } = new URL((await wallet.runCommand("console")).login_link);
  const auditPages = async (paths, state) => {
    for (const path of paths) {
      await page.goto(origin + path);
      await auditPage(page, `${path.slice(1) || "overview"}-${state}`);
    }
  };
  await agent.pay("/evm/weather");
  await signIn(page, wallet);
  await auditPages(["/", "/pay", "/payments", "/transfers", "/sessions", "/nowhere"], "empty");

  await wallet.fund();
  for (const path of ["/evm/weather?city=Oslo", "/sol/weather?city=Lima", "/evm/image", "/evm/report"]) await agent.pay(path);
  await agent.callTool("x402_session_start", { endpoint: sandbox.getUrl("/evm/weather"), label: "Forecasts" });
  await auditPages(["/", "/sessions", "/payments"], "full");

  await page.getByLabel("Status").selectOption("Needs approval");
  const [download] = await Promise.all([page.waitForEvent("download"), clickControl(page, "Export CSV")]);
  const [, ...rows] = (await readFile(await download.path(), "utf8")).trim().split("\n");
  assert.deepEqual(rows.map((row) => row.includes("/evm/report")), [true]);
  await clickControl(page, "Filter");
  await waitForText(page, "Clear filters");

  await clickControl(page, "Sessions");
  await clickControl(page, "End session");
  await waitForText(page, "No open sessions");
});

// Double taps and the Back button.
import assert from "node:assert/strict";
import { test } from "node:test";
import { auditPage, clickControl, waitForText, signIn } from "./support/chromium.js";
import { createFixture } from "./support/fixture.js";

async function openSignedIn(t, section) {
  const { wallet, agent, page } = await createFixture(t);
  await wallet.runCommand("spend", "on");
  await agent.pay("/evm/report");
  for (const name of ["first", "second"]) await wallet.runCommand("token", "create", name);
  await signIn(page, wallet);
  await clickControl(page, section);
  return { wallet, page };
}

/** Clicks the centre of `locator` without Playwright's actionability checks. */
async function clickImmediately(page, locator) {
  const { x, y, width, height } = await locator.boundingBox();
  await page.mouse.click(x + width / 2, y + height / 2);
}

for (const [section, stopLabel, notice, resumeLabel, flags] of [
  ["Overview", "Stop all spending", "Spending is off", "Turn spending on", []],
  ["Agents", "Stop spending", "The agent is stopped", "Resume", ["--agent", "local"]],
]) {
  test(`no single tap after "${stopLabel}" turns spending back on`, async (t) => {
    const { wallet, page } = await openSignedIn(t, section);
    await clickControl(page, stopLabel);
    await waitForText(page, notice);
    await auditPage(page, `${section}-stopped`);
    assert.equal(await page.locator("button[value=on]").isVisible(), false);
    await clickImmediately(page, page.getByText(resumeLabel, { exact: true }));
    await auditPage(page, `${section}-confirm`);
    assert.equal((await wallet.runCommand("limits", ...flags)).spend_enabled, false);

    await Promise.all([page.waitForEvent("load"), clickControl(page, "Yes, let")]);
    assert.equal((await wallet.runCommand("limits", ...flags)).spend_enabled, true);
  });
}

test("a second tap does not revoke the agent that has moved into the first one's row", async (t) => {
  const { page } = await openSignedIn(t, "Profile");
  await clickControl(page, "Revoke");
  await waitForText(page, "Access revoked");
  const revokeButton = page.getByRole("button", { name: "Revoke" });
  // Restarts and pauses the ignore-pointer animation, so the test does not depend on machine speed.
  await revokeButton.evaluate((button) => {
    button.scrollIntoView();
    button.style.animationName = "none";
    button.getAnimations();
    button.style.animationName = "";
    button.getAnimations()[0].pause();
  });
  await clickImmediately(page, revokeButton);
  await page.reload();
  assert.equal(await revokeButton.count(), 1);
});

test("Back does not show an old banner", async (t) => {
  const { wallet, page } = await openSignedIn(t, "Overview");
  await clickControl(page, "Stop all spending");
  await waitForText(page, "Spending is off");
  await clickControl(page, "Sessions");
  await waitForText(page, "No open sessions");
  await wallet.runCommand("spend", "on");
  await page.goBack();
  await waitForText(page, "Stop all spending");
  assert.equal(await page.getByText("Spending is off").count(), 0);
});

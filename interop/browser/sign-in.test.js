// Login sessions and the cookie's path prefix in a real browser.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { startHttpServer } from "../support/http.js";
import { auditPage, clickControl, waitForText, signIn } from "./support/chromium.js";
import { BINARY } from "./support/farthing.js";
import { browser, createFixture } from "./support/fixture.js";

const getPrefix = (page) => new URL(page.url()).pathname.match(/^\/s\/[0-9a-f]{32}/)[0];

test("a link without the prefix opens signed in, until the owner signs out", async (t) => {
  const { wallet, agent, page } = await createFixture(t);
  const { pay_link } = await agent.pay("/evm/weather");
  await signIn(page, wallet);
  await page.goto(pay_link);
  await waitForText(page, "Approve this payment?");
  const outdatedLink = page.url();

  await signIn(page, wallet);
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  await page.goto(outdatedLink);
  await waitForText(page, "Approve this payment?");
  const currentLink = page.url();
  assert.notEqual(currentLink, outdatedLink);

  await clickControl(page, "Sign out");
  await page.waitForURL(/\/s\/\w+\/$/);
  for (const link of [pay_link, outdatedLink, currentLink]) {
    await page.goto(link);
    await page.getByLabel("Passphrase").waitFor();
  }
});

test("the file that `farthing console` opens signs in, and returns to the requested page", async (t) => {
  const { wallet, agent, page } = await createFixture(t);
  await page.goto((await agent.pay("/evm/weather")).pay_link);
  // No browser launcher is on this PATH.
  await promisify(execFile)(BINARY, ["console"], { env: { ...wallet.env, PATH: wallet.home } });
  await page.goto(pathToFileURL(join(wallet.home, "sign-in.html")).href, { waitUntil: "commit" });
  await waitForText(page, "Approve this payment?");
});

test("another port receives neither the prefix nor a cookie that signs in", async (t) => {
  const { wallet, agent, page } = await createFixture(t);
  const { pay_link } = await agent.pay("/evm/weather");
  const receivedHeaders = [];
  const otherServer = await startHttpServer((request, response) => {
    if (request.url !== "/favicon.ico") receivedHeaders.push(request.headers);
    response.end("Another program");
  });
  t.after(otherServer.stop);

  await signIn(page, wallet);
  const prefix = getPrefix(page);
  for (const path of ["/", "/sign-in", "/s/", new URL(pay_link).pathname]) {
    await page.goto(pay_link);
    await waitForText(page, "Approve this payment?");
    await page.evaluate((link) => globalThis.location.assign(link), otherServer.url + path);
    await waitForText(page, "Another program");
  }
  assert.equal(receivedHeaders.length, 4);
  for (const { cookie = "", referer } of receivedHeaders) {
    assert.deepEqual([referer, cookie.includes(prefix.slice(3))], [undefined, false]);
    assert.equal((await fetch(pay_link, { headers: { cookie } })).status, 401);
  }
});

test("with JavaScript disabled, a link redirects through sign-in to a working form", async (t) => {
  const { wallet, agent } = await createFixture(t);
  const context = await browser.newContext({ javaScriptEnabled: false });
  t.after(() => context.close());
  const page = await context.newPage();
  await page.goto((await agent.pay("/evm/weather")).pay_link);
  await signIn(page, wallet);
  await clickControl(page, "Deny");
  await waitForText(page, "You denied this payment");
  await clickControl(page, "Limits");
  await clickControl(page, "Save limits");
  await waitForText(page, "Limits saved");
});

test("a form from before the last sign-in is discarded with a notice", async (t) => {
  const { wallet, agent, page } = await createFixture(t);
  await agent.pay("/evm/weather");
  await signIn(page, wallet);
  await clickControl(page, "Limits");
  await page.getByLabel("Per payment").fill("0.03");
  await signIn(await page.context().newPage(), wallet);
  await clickControl(page, "Save limits");
  await waitForText(page, "Nothing was changed");
  await auditPage(page, "form-discarded");
  await clickControl(page, "I have signed in");
  assert.equal(await page.getByLabel("Per payment").inputValue(), "0.10");
});

// The OAuth flow with the official MCP client, and the owner's consent in Chromium.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { auditPage, launchBrowser, openTab, clickControl, waitForText } from "../browser/support/chromium.js";
import { startHttpServer } from "../support/http.js";
import { startServer } from "./support.js";

const [server, browser] = await Promise.all([startServer(["--sandbox"]), launchBrowser()]);
after(() => Promise.all([server.stop(), browser.close()]));

const createTransport = (options) => new StreamableHTTPClientTransport(new URL(server.mcp_url), options);

/** Connects an MCP client over `transport`, and returns a function that calls a tool. */
async function connectClient(t, transport) {
  const client = new Client({ name: "interop", version: "0" });
  t.after(() => client.close());
  await client.connect(transport);
  return async (name, args = {}) => (await client.callTool({ name, arguments: args })).structuredContent;
}

function createOauthProvider(redirectUrl, page) {
  const saved = {};
  return {
    redirectUrl,
    clientMetadata: { client_name: "Interop host", redirect_uris: [redirectUrl] },
    clientInformation: () => saved.client,
    saveClientInformation: (client) => (saved.client = client),
    tokens: () => saved.tokens,
    saveTokens: (tokens) => (saved.tokens = tokens),
    codeVerifier: () => saved.verifier,
    saveCodeVerifier: (verifier) => (saved.verifier = verifier),
    redirectToAuthorization: (link) => page.goto(link.href),
  };
}

test("a host connects by URL alone and buys, and its owner manages it from the console", async (t) => {
  const [page, callback] = [await openTab(t, browser), await startHttpServer((_, response) => response.end("Connected"))];
  t.after(callback.stop);
  const authProvider = createOauthProvider(`${callback.url}/callback`, page);
  const initialTransport = createTransport({ authProvider });
  await assert.rejects(connectClient(t, initialTransport), UnauthorizedError);

  await waitForText(page, "Sign in");
  await page.goto(server.login_link);
  await page.getByLabel("Per payment").fill("0.002");
  await auditPage(page, "consent");
  await clickControl(page, "Allow");
  await waitForText(page, "Connected");
  assert.equal(await page.evaluate("document.referrer"), "");
  await initialTransport.finishAuth(new URL(page.url()).searchParams.get("code"));

  const callTool = await connectClient(t, createTransport({ authProvider }));
  const makePurchase = () => callTool("pay_and_call", { resource_url: new URL("/evm/weather", server.sellers).href });
  const { outcome, paid, payment } = await makePurchase();
  assert.deepEqual([outcome, paid], ["ok", true]);
  assert.equal((await callTool("wallet_status")).caps.per_call_usd, "0.002");

  await page.goto(new URL("/agents", server.mcp_url).href);
  await clickControl(page.locator("section", { hasText: payment.agent }), "Stop spending");
  await waitForText(page, "Resume");
  await auditPage(page, "agents");
  assert.equal((await makePurchase()).reason, "spend_disabled");

  await clickControl(page, "Profile");
  await page.getByLabel("Name").fill("laptop");
  await page.getByLabel("See balances").check();
  await clickControl(page, "Create token");
  const token = await page.locator("code.literal").textContent();
  await auditPage(page, "new-token");
  const callToolAsLaptop = await connectClient(t, createTransport({ requestInit: { headers: { authorization: `Bearer ${token}` } } }));
  assert.equal((await callToolAsLaptop("x402_pay", { url: server.sellers })).reason, "out_of_scope");

  await clickControl(page, "Done");
  await clickControl(page.locator("tr", { hasText: "laptop" }), "Revoke");
  await page.locator(".badge", { hasText: "Revoked" }).waitFor();
  await auditPage(page, "profile");
  await assert.rejects(callToolAsLaptop("wallet_status"), { code: 401 });
});

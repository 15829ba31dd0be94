// Console failover between processes, port selection and Host validation.
import assert from "node:assert/strict";
import { once } from "node:events";
import { get } from "node:http";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { startHttpServer } from "../support/http.js";
import { createWallet, startSandbox } from "./support/farthing.js";

const sandbox = await startSandbox();
after(sandbox.stop);

const getPayLink = async (agent) => new URL((await agent.pay("/evm/weather")).pay_link);

test("a link stays valid after the process that served it exits", { timeout: 30_000 }, async (t) => {
  const wallet = await createWallet(t, sandbox);
  const [first, second] = [await wallet.startAgent(), await wallet.startAgent()];
  const link = await getPayLink(first);
  assert.equal((await getPayLink(second)).origin, link.origin);

  await first.close();
  let response;
  while (!(response = await fetch(link).catch(() => null))) await sleep(100);
  assert.match(await response.text(), /Sign in/);
});

test("links use a new port when another process has bound the stored port", async (t) => {
  const wallet = await createWallet(t, sandbox);
  const getLoginPort = async () => new URL((await wallet.runCommand("console")).login_link).port;
  const storedPort = await getLoginPort();
  const otherServer = await startHttpServer(undefined, storedPort);
  t.after(otherServer.stop);

  const newPort = await getLoginPort();
  assert.notEqual(newPort, storedPort);
  assert.equal((await getPayLink(await wallet.startAgent())).port, newPort);
});

test("a request with another Host header is rejected, and no page can be framed", async (t) => {
  const link = await getPayLink(await (await createWallet(t, sandbox)).startAgent());
  const [response] = await once(get(link, { headers: { host: `localhost:${link.port}` } }), "response");
  assert.equal(response.resume().statusCode, 421);
  assert.match((await fetch(link)).headers.get("content-security-policy"), /default-src 'none'.*frame-ancestors 'none'/);
});

// Measures the median latency of each operation over stdio, HTTP and the command line.
//   npm run bench:interfaces -- BINARY [URL OF AN EMPTY POSTGRESQL DATABASE]
import { randomBytes } from "node:crypto";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { callHttpTool, runJsonCommand } from "../../support/farthing.js";
import { findFreeOrigin } from "../../support/http.js";
import { getMedian } from "../../support/statistics.js";
import { createWallet, startTestbed } from "../testbed.mjs";
import { createFarthingBuyer } from "./buyers.mjs";
import { spawnInHome, startMcp } from "./mcp.mjs";
import { formatTable } from "./report.mjs";

const [binary, databaseUrl] = process.argv.slice(2);
const SAMPLE_COUNT = 21;

const testbed = await startTestbed();
const wallet = await createWallet(testbed, 100_000, ["evm", "sol", "arc"]);
const bearerToken = randomBytes(32).toString("hex");
const program = createFarthingBuyer(resolve(binary)).buildCommand({ testbed, wallet });
Object.assign(program.env, { FARTHING_BEARER_TOKEN: bearerToken }, databaseUrl && { FARTHING_DATABASE_URL: databaseUrl, FARTHING_MASTER_KEY: bearerToken });

let sequenceNumber = 0;
const buildUniqueUrl = (chain, query = "") => `${testbed.benchUrl}/bench/${chain}?call=${++sequenceNumber}${query}`;
const { evm: payer } = wallet.addresses;
const recipient = testbed.chains.evm.payTo;
const buildPurchaseOperation = (chain, query) => () => [["pay_and_call", { resource_url: buildUniqueUrl(chain, query) }], ["pay", buildUniqueUrl(chain, query)]];

// Each returns a tool call and the equivalent command. `lastPurchase` is the latest purchase through the same interface.
const OPERATIONS = {
  "status": () => [["wallet_status", {}], ["status"]],
  "buy on EVM": buildPurchaseOperation("evm"),
  "buy on Solana": buildPurchaseOperation("sol"),
  "buy 2 MB": buildPurchaseOperation("evm", "&bytes=2000000"),
  "read a page again": (lastPurchase) => [["get_payment", { payment_id: lastPurchase.payment_id }], ["show", lastPurchase.payment_id]],
  "history": () => [["get_transaction_history", {}], ["history"]],
  "prepare a transfer": (_, request_key = `order-${++sequenceNumber}`) => [
    ["arc_payment", { request_key, payer_wallet: payer, recipient, amount_usdc: "1", purpose: "Rent" }],
    ["transfer", "prepare", recipient, "1", "--payer", payer, "--purpose", "Rent", "--request-key", request_key],
  ],
  "start a session": () => [["x402_session_start", { endpoint: buildUniqueUrl("evm"), scope: "exact" }], ["session", "start", buildUniqueUrl("evm"), "--scope", "exact"]],
  "list sessions": () => [["x402_session_status", {}], ["session", "status"]],
};

const origin = await findFreeOrigin();
const stdioServer = await startMcp(wallet.home, program);
const httpServer = spawnInHome(wallet.home, { ...program, args: ["serve", "--listen", new URL(origin).host] });
httpServer.child.stderr.resume();
while (!(await fetch(`${origin}/healthz`).then(({ ok }) => ok, () => false))) await sleep(50);

function unwrapToolResult({ isError, structuredContent }) {
  if (isError) throw new Error(JSON.stringify(structuredContent));
  return structuredContent;
}

const INTERFACES = {
  "stdio": async ([[name, args]]) => unwrapToolResult(await stdioServer.callTool({ name, arguments: args })),
  "HTTP": async ([[name, args]]) => unwrapToolResult(await callHttpTool(`${origin}/mcp`, bearerToken, name, args)),
  "command": ([, args]) => runJsonCommand(program.command, args, { env: program.env }),
};

const rows = Object.keys(OPERATIONS).map((label) => [label]);
for (const runOperation of Object.values(INTERFACES)) {
  let lastPurchase;
  for (const [rowIndex, operation] of Object.values(OPERATIONS).entries()) {
    const durationsMs = [];
    while (durationsMs.length < SAMPLE_COUNT) {
      const startTime = performance.now();
      const result = await runOperation(operation(lastPurchase));
      durationsMs.push(performance.now() - startTime);
      if (result.payment_id) lastPurchase = result;
    }
    rows[rowIndex].push(getMedian(durationsMs).toFixed(1));
  }
}

await Promise.all([stdioServer.stop(), httpServer.kill(), testbed.stop()]);
console.log(formatTable([["median ms", ...Object.keys(INTERFACES)], ...rows], "padStart"));

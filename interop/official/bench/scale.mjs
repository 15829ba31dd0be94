// Measures latency and memory with a large ledger, many slow purchases and a large response.
//   npm run bench:scale -- BINARY [PAYMENTS]
import { resolve } from "node:path";
import { getMedian } from "../../support/statistics.js";
import { createWallet, startTestbed } from "../testbed.mjs";
import { createFarthingBuyer } from "./buyers.mjs";
import { startMcp } from "./mcp.mjs";
import { formatTable } from "./report.mjs";
import { readResourceUsage } from "./resource-usage.mjs";

const [binary, paymentCount = 1_000_000] = process.argv.slice(2);
const CONCURRENCY = 64;
const SLOW_PURCHASE_COUNT = 1000;
const LARGE_RESPONSE_BYTES = 30 << 20;

const testbed = await startTestbed();
const buyer = createFarthingBuyer(resolve(binary));
const [emptyWallet, fullWallet] = [await createWallet(testbed, 100_000), await createWallet(testbed, 100_000)];
const startServer = (wallet) => startMcp(wallet.home, buyer.buildCommand({ testbed, wallet }));
const rows = [];
const addRow = (label, ...values) => rows.push([label, ...values.map((value) => value.toFixed(2)), "", "", ""].slice(0, 4));
let sequenceNumber = 0;

async function callTool(server, name, args) {
  const { isError, structuredContent } = await server.callTool({ name, arguments: args });
  if (isError || (structuredContent.outcome ?? "ok") !== "ok") throw new Error(JSON.stringify(structuredContent).slice(0, 500));
  return structuredContent;
}

const makePurchase = (server, query = "") => callTool(server, "pay_and_call", { resource_url: `${testbed.benchUrl}/bench/evm?call=${++sequenceNumber}${query}` });

async function measureDuration(task) {
  const startTime = performance.now();
  await task();
  return performance.now() - startTime;
}

async function withServer(wallet, callback) {
  const server = await startServer(wallet);
  await callback(server);
  await server.stop();
}

await withServer(fullWallet, async (server) => {
  for (const fraction of [0.1, 1]) {
    await Promise.all(Array.from({ length: CONCURRENCY }, async () => {
      while (sequenceNumber < fraction * paymentCount) await makePurchase(server);
    }));
    addRow(`resident MiB after ${sequenceNumber} purchases`, readResourceUsage(server.pid).residentMb);
  }
});

// Samples alternate between the two ledgers, so that noise affects both equally.
async function compareLedgers(label, sampleCount, task) {
  const durationsMs = [[], []];
  for (let round = 0; round < sampleCount; round++) for (const walletIndex of [0, 1]) durationsMs[walletIndex].push(await task(walletIndex));
  const [emptyMedianMs, fullMedianMs] = durationsMs.map(getMedian);
  addRow(`${label}, ms: empty, full, ratio`, emptyMedianMs, fullMedianMs, fullMedianMs / emptyMedianMs);
}

await compareLedgers("start to tools/list", 21, async (walletIndex) => {
  let server;
  const ms = await measureDuration(async () => (server = await startServer([emptyWallet, fullWallet][walletIndex])));
  return server.stop().then(() => ms);
});
const servers = [await startServer(emptyWallet), await startServer(fullWallet)];
await compareLedgers("a purchase", 1001, (walletIndex) => measureDuration(() => makePurchase(servers[walletIndex])));
await compareLedgers("wallet_status", 101, (walletIndex) => measureDuration(() => callTool(servers[walletIndex], "wallet_status", {})));
await compareLedgers("get_transaction_history", 101, (walletIndex) => measureDuration(() => callTool(servers[walletIndex], "get_transaction_history", {})));
await Promise.all(servers.map((server) => server.stop()));

await withServer(emptyWallet, async (server) => {
  await Promise.all(Array.from({ length: SLOW_PURCHASE_COUNT }, () => makePurchase(server, "&delay=3000")));
  addRow(`peak MiB with ${SLOW_PURCHASE_COUNT} slow purchases in flight`, readResourceUsage(server.pid).peakMb);
});
await withServer(emptyWallet, async (server) => {
  let page;
  addRow("a 30 MiB response is bought, ms", await measureDuration(async () => (page = await makePurchase(server, `&bytes=${LARGE_RESPONSE_BYTES}`))));
  addRow("and paged to its end, ms", await measureDuration(async () => {
    while (page.next_offset) page = await callTool(server, "get_payment", { payment_id: page.payment_id, offset: page.next_offset });
  }));
  addRow("peak MiB meanwhile", readResourceUsage(server.pid).peakMb);
});

await testbed.stop();
console.log(formatTable(rows, "padStart"));

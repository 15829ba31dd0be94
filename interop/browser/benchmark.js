// Measures console page latency with a million ledger entries, and peak memory during the CSV export.
// Requires Linux and sqlite3.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createWallet, startSandbox } from "./support/farthing.js";

const ENTRY_COUNT = 1_000_000;
const SELLER_COUNT = 1000;
const ENTRY_INTERVAL_MS = 5000;
const SAMPLE_COUNT = 30;

/** Inserts copies of payment `paymentId` across the last 58 days, and rebuilds the `totals` and `spending` tables to match. */
function fillLedger(home, paymentId) {
  const runSql = (script) => execFileSync("sqlite3", ["-bail", "-cmd", ".timeout 10000", join(home, "ledger.db")], { input: script, encoding: "utf8" });
  const time = `(created_at - n * ${ENTRY_INTERVAL_MS})`;
  const columnOverrides = {
    id: `printf('pay_%012x%020x', ${time}, n)`,
    resource: `printf('https://seller-%d.example/data', n % ${SELLER_COUNT})`,
    agent: "printf('agent-%d', n % 5)",
    amount: "1000 + (n / 17280 * 7919) % 9000",
    turn: "turn + n",
    evidence: "'final'",
    ...Object.fromEntries(["created_at", "signed_at", "settled_at", "ended_at"].map((column) => [column, time])),
    ...Object.fromEntries(["slot", "check_at", "request_key"].map((column) => [column, "NULL"])),
  };
  const columns = runSql("SELECT name FROM pragma_table_info('payments')").trim().split("\n");
  const totals = { day: "printf('%06d', signed_at / 86400000)", seller: "replace(resource, '/data', '')", service: "resource" };
  runSql(`
    PRAGMA cache_size = -500000;
    BEGIN;
    WITH RECURSIVE copies (n) AS (SELECT ${ENTRY_COUNT} UNION ALL SELECT n - 1 FROM copies WHERE n > 1),
         original AS MATERIALIZED (SELECT * FROM payments WHERE id = '${paymentId}')
    INSERT INTO payments (${columns}) SELECT ${columns.map((column) => columnOverrides[column] ?? column)} FROM original, copies;
    ${Object.entries(totals).map(([kind, name]) => `
      REPLACE INTO totals (account, kind, name, testnet, paid, undelivered, spent)
      SELECT account, '${kind}', ${name}, 1, COUNT(*), 0, SUM(amount) FROM payments WHERE state = 'settled' GROUP BY 1, 3;`).join("")}
    ${[1, 60, 3600].map((span) => `
      REPLACE INTO spending (account, agent, testnet, span_seconds, first_second, amount)
      SELECT account, '', 1, ${span}, settled_at / ${span * 1000} * ${span}, SUM(amount) FROM payments WHERE state = 'settled' GROUP BY 1, 5;`).join("")}
    COMMIT;`);
}

const readPeakMemoryMb = (pid) => Math.round(readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1] / 1024);

const cleanupCallbacks = [];
const sandbox = await startSandbox();
try {
  const wallet = await createWallet({ after: (cleanup) => cleanupCallbacks.push(cleanup) }, sandbox);
  await wallet.fund();
  await wallet.runCommand("spend", "on");
  const purchase = await wallet.runCommand("pay", sandbox.getUrl("/evm/weather"));
  fillLedger(wallet.home, purchase.payment_id);

  const agent = await wallet.startAgent();
  const { origin, pathname: approvalPath } = new URL((await agent.pay("/evm/report")).pay_link);
  const loginResponse = await fetch((await wallet.runCommand("console")).login_link, { redirect: "manual" });
  const fetchPage = (path) => fetch(origin + path, { headers: { cookie: loginResponse.headers.getSetCookie()[0].split(";")[0] } });

  const monthAgo = new Date(Date.now() - 30 * 86_400_000).toISOString().slice(0, 10);
  const filters = ["state=settled", "state=void", "agent=agent-3", "agent=nobody", `until=${monthAgo}`].map((filter) => `/payments?${filter}`);
  const pages = ["/", "/setup", "/fund", "/pay", approvalPath, "/payments", ...filters, `/payments/${purchase.payment_id}`, "/transfers", "/sessions", "/limits", "/security"];
  for (const path of pages) {
    const durationsMs = [];
    while (durationsMs.length < SAMPLE_COUNT) {
      const start = performance.now();
      const response = await fetchPage(path);
      await response.text();
      assert.equal(response.status, 200, path);
      durationsMs.push(performance.now() - start);
    }
    durationsMs.sort((a, b) => a - b);
    console.log(`${path.padEnd(48)} median ${durationsMs[SAMPLE_COUNT / 2].toFixed(1)} ms, slowest ${durationsMs.at(-1).toFixed(1)} ms`);
  }

  for (const path of [`/payments.csv?since=${monthAgo}&agent=agent-3`, "/payments.csv"]) {
    const [initialPeakMb, start] = [readPeakMemoryMb(agent.pid), performance.now()];
    let [byteCount, lineCount] = [0, 0];
    for await (const chunk of (await fetchPage(path)).body) {
      byteCount += chunk.length;
      for (let index = -1; (index = chunk.indexOf(10, index + 1)) >= 0; ) lineCount++;
    }
    const seconds = ((performance.now() - start) / 1000).toFixed(1);
    console.log(`${path}: ${lineCount - 1} rows, ${Math.round(byteCount / 2 ** 20)} MiB in ${seconds} s; peak memory ${initialPeakMb} then ${readPeakMemoryMb(agent.pid)} MiB`);
  }
} finally {
  for (const cleanup of cleanupCallbacks) await cleanup();
  sandbox.stop();
}

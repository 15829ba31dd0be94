// Measures paid calls per second and their latency, for 200 agents of one account on 1 and 2 replicas.
// FARTHING_DATABASE_URL names a PostgreSQL database; each run creates its own workspace in it.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { loadavg, tmpdir } from "node:os";
import { join } from "node:path";
import { createPublicClient, erc20Abi, http } from "viem";
import { BINARY, OFFLINE_ENV, startSandbox } from "../browser/support/farthing.js";
import { callHttpTool, runJsonCommand } from "../support/farthing.js";
import { getPercentile } from "../support/statistics.js";
import { startServer } from "./support.js";

const AGENT_COUNT = 200;
const REPLICA_COUNTS = [1, 2];
const CALLS_PER_AGENT = Number(process.env.CALLS_EACH ?? 10);
/** The faucet sends $5 per request, and a call costs $0.001. */
const CALLS_PER_FAUCET_REQUEST = 5000;

const { FARTHING_DATABASE_URL } = process.env;
assert.ok(FARTHING_DATABASE_URL, "set FARTHING_DATABASE_URL to a writable PostgreSQL database");
const sandbox = await startSandbox();
const home = await mkdtemp(join(tmpdir(), "farthing-benchmark-"));
const network = sandbox.networks.split(",").find((entry) => entry.startsWith("base-sepolia="));
const chain = createPublicClient({ transport: http(network.split("=")[1]) });

async function makePurchase({ mcp_url }, token, args) {
  const toolArguments = { resource_url: sandbox.getUrl("/evm/weather"), ...args };
  return (await callHttpTool(mcp_url, token, "pay_and_call", toolArguments)).structuredContent;
}

const env = {
  ...OFFLINE_ENV,
  FARTHING_DATABASE_URL,
  FARTHING_HOME: home,
  FARTHING_MASTER_KEY: randomBytes(32).toString("hex"),
  FARTHING_WORKSPACE: `benchmark-${randomBytes(4).toString("hex")}`,
  FARTHING_NETWORKS: network,
  FARTHING_ALLOW_HOSTS: sandbox.host,
  FARTHING_SPEND: "1",
};
const runCommand = (...args) => runJsonCommand(BINARY, args, { env, maxBuffer: 1 << 30 });

/** Funds the account, and returns a token for each agent. */
async function prepareAgents() {
  await runCommand("limits", "--per-hour", "1000", "--per-day", "1000");
  const [{ address }] = (await runCommand("status")).networks;
  for (let calls = 0; calls <= REPLICA_COUNTS.length * AGENT_COUNT * CALLS_PER_AGENT; calls += CALLS_PER_FAUCET_REQUEST) await sandbox.fund("base-sepolia", address);
  const tokens = [];
  for (let agent = 0; agent < AGENT_COUNT; agent++) tokens.push((await runCommand("token", "create", `agent-${agent}`, "--per-hour", "10")).token);
  return tokens;
}

async function measureThroughput(tokens, replicas) {
  const servers = await Promise.all(Array.from({ length: replicas }, () => startServer([], env)));
  try {
    const { terms } = await makePurchase(servers[0], tokens[0], { dry_run: true });
    const getSellerBalance = () => chain.readContract({ address: terms.asset, abi: erc20Abi, functionName: "balanceOf", args: [terms.pay_to] });
    const [initialBalance, startTime, latenciesMs] = [await getSellerBalance(), performance.now(), []];
    await Promise.all(tokens.map(async (token, agent) => {
      for (let call = 0; call < CALLS_PER_AGENT; call++) {
        const callStartTime = performance.now();
        const { outcome, message } = await makePurchase(servers[(agent + call) % replicas], token, { request_key: `${replicas}-${call}` });
        assert.equal(outcome, "ok", message);
        latenciesMs.push(performance.now() - callStartTime);
      }
    }));
    const seconds = (performance.now() - startTime) / 1000;

    const settled = await runCommand("history", "--state", "settled");
    const payments = settled.payments.filter(({ request_key }) => request_key.startsWith(`${replicas}-`));
    const ledgerTotal = payments.reduce((sum, { amount_atomic }) => sum + BigInt(amount_atomic), 0n);
    assert.equal(payments.length, latenciesMs.length, "expected one ledger entry per call");
    assert.equal((await getSellerBalance()) - initialBalance, ledgerTotal, "expected the seller's balance increase to equal the ledger total");
    const getLatencyPercentile = (fraction) => Math.round(getPercentile(latenciesMs, fraction));
    return { replicas, calls: latenciesMs.length, "calls/s": Math.round(latenciesMs.length / seconds), "p50 ms": getLatencyPercentile(0.5), "p99 ms": getLatencyPercentile(0.99), load: loadavg()[0] };
  } finally {
    await Promise.all(servers.map((server) => server.stop()));
  }
}

try {
  const [tokens, results] = [await prepareAgents(), []];
  for (const replicas of REPLICA_COUNTS) results.push(await measureThroughput(tokens, replicas));
  console.table(results);
  console.log("The ledger total equals the seller's balance increase.");
} finally {
  sandbox.stop();
  await rm(home, { recursive: true });
}

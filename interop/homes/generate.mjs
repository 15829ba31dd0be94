// Creates a home with a released binary, and stores it as a fixture of `cargo test released_homes`.
//
//     node interop/homes/generate.mjs PATH_TO_FARTHING
//
// Requires `faketime`. The binary and its sandbox run in 2090, so that a test can advance its own chains to the time
// of the snapshot, when the stored payments are still valid. All keys are test keys.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import { findFreeOrigin, startHttpServer } from "../support/http.js";

assert(process.argv[2], "usage: node interop/homes/generate.mjs PATH_TO_FARTHING");
const BINARY = path.resolve(process.argv[2]);
const FIXTURES = path.join(import.meta.dirname, "../../crates/farthing-store/tests/homes");
const OFFSET_SECONDS = Math.round((Date.UTC(2090, 0, 1, 12) - Date.now()) / 1000);
const FAKETIME_ARGUMENTS = ["-m", "--exclude-monotonic", "-f", `+${OFFSET_SECONDS}`, BINARY];
const EVM = "base-sepolia";
const SOLANA = "solana-devnet";
const PASSPHRASE = "a throwaway fixture passphrase";
const EVM_RECIPIENT = "0x1111111111111111111111111111111111111111";
const REQUEST_WITH_BODY = { method: "PUT", headers: [["x-trace", "t-1"], ["authorization", "Bearer fixture"]], body: '{"z":1,"a":"é"}' };
const TOOL_CALL = { tool: "weather", headers: [["x-trace", "t-2"]], body: '{"city":"Oslo"}' };

const temporaryDirectory = fs.mkdtempSync(path.join(os.tmpdir(), "farthing-homes-"));
const home = path.join(temporaryDirectory, "home");
const servers = new Set();
const environment = {
  PATH: process.env.PATH,
  TMPDIR: temporaryDirectory,
  FARTHING_HOME: home,
  FARTHING_NETWORKS: `${EVM}=http://127.0.0.1:1`,
  FARTHING_DISCOVERY_URLS: "http://127.0.0.1:1",
};
process.on("exit", () => {
  servers.forEach((server) => process.kill(-server.pid, "SIGKILL"));
  fs.rmSync(temporaryDirectory, { recursive: true, force: true, maxRetries: 5 });
});
process.on("SIGINT", () => process.exit(130));

/** Runs a command of the binary, and returns its JSON. Most outcomes other than `ok` have a non-zero exit code. */
async function runCommand(args, { input = "", overrides = {} } = {}) {
  const { promise, resolve } = Promise.withResolvers();
  const options = { env: { ...environment, ...overrides } };
  const child = execFile("faketime", [...FAKETIME_ARGUMENTS, "--json", ...args], options, (...results) => resolve(results));
  child.stdin.end(input);
  const [error, stdout, stderr] = await promise;
  assert(!error || stdout.includes('"outcome"'), `farthing ${args.join(" ")} failed: ${stdout}${stderr}`);
  return JSON.parse(stdout || "null");
}

/** Starts a long-running command in a process group of its own, since `faketime` does not forward signals. */
function startServer(args, overrides = {}) {
  const server = spawn("faketime", [...FAKETIME_ARGUMENTS, ...args], { env: { ...environment, ...overrides }, detached: true });
  servers.add(server);
  return server;
}

async function waitUntil(description, check) {
  for (let attempt = 0; attempt < 120; attempt++) {
    if (await check()) return;
    await sleep(500);
  }
  assert.fail(`timed out waiting until ${description}`);
}

/** Serves `handler` on a free loopback port. Requests and responses are plain objects with a buffered body. */
async function startBufferedServer(handler) {
  const server = await startHttpServer(async (request, response) => {
    const { method, url, headers } = request;
    const mockResponse = await handler({ method, path: url, headers, body: String(await buffer(request)) });
    response.writeHead(mockResponse.status, mockResponse.headers).end(mockResponse.body);
  });
  return { origin: server.url };
}

/** Unlike `fetch`, this keeps the Host header, from which sellers derive their URLs. */
async function forwardRequest(origin, { method, path, headers, body }) {
  const [response] = await once(http.request(origin + path, { method, headers, agent: false }).end(body), "response");
  return { status: response.statusCode, headers: response.headers, body: await buffer(response) };
}

function postJson(url, value, headers = {}) {
  return fetch(url, { method: "POST", headers: { "content-type": "application/json", ...headers }, body: JSON.stringify(value) });
}

function postForm(url, fields, cookie = "") {
  return fetch(url, { method: "POST", headers: { cookie }, body: new URLSearchParams(fields), redirect: "manual" });
}

function queryLedger(sql, ...parameters) {
  using ledger = new DatabaseSync(path.join(home, "ledger.db"));
  return ledger.prepare(sql).all(...parameters);
}

// The sandbox, behind proxies that inject the faults.

let sandbox;
for await (const line of createInterface(startServer(["mcp", "--sandbox"]).stderr)) {
  if (line.includes("Sandbox: ")) {
    sandbox = JSON.parse(line.slice(line.indexOf("{")));
    break;
  }
}
const nodes = Object.fromEntries(sandbox.networks.split(",").map((pair) => pair.split("=")));

/** `withhold`: no payment reaches a seller or a node. `lose`: it does, and every later response is a 500. */
let fault;
/** The first request with a payment, in the current purchase. */
let paidRequest;

const { origin } = await startBufferedServer(async (request) => {
  if (request.path === "/redirect") return { status: 307, headers: { location: "/evm/weather?city=Moved" } };
  const { headers, body } = request;
  const hasPayment =
    headers["payment-signature"] || headers["x-payment"] || headers.authorization?.startsWith("Payment ") || body.includes('"_meta"');
  if (hasPayment) paidRequest ??= request;
  if (!fault || !paidRequest) return forwardRequest(sandbox.url, request);
  if (fault === "lose" && paidRequest === request) await forwardRequest(sandbox.url, request).catch(() => {});
  return { status: 500, body: "injected fault" };
});
const networks = [];
for (const [network, url] of Object.entries(nodes)) {
  const proxy = await startBufferedServer((request) => {
    const { id, method } = JSON.parse(request.body);
    if (fault !== "withhold" || !/^(eth_sendRawTransaction|sendTransaction)$/.test(method)) return forwardRequest(url, request);
    return { status: 200, body: JSON.stringify({ jsonrpc: "2.0", id, error: { code: -32000, message: "injected fault" } }) };
  });
  networks.push(`${network}=${proxy.origin}`);
}
const challenge = JSON.parse(atob((await fetch(`${sandbox.url}/evm/report`)).headers.get("payment-required")));
const listing = { ...challenge, type: "http", resource: `${origin}/evm/report`, description: "A report on the umbrella market" };
const { origin: catalogue } = await startBufferedServer(() => ({
  status: 200,
  headers: { "content-type": "application/json" },
  body: JSON.stringify({ x402Version: 2, items: [listing], pagination: { limit: 100, offset: 0, total: 1 } }),
}));
Object.assign(environment, {
  FARTHING_NETWORKS: networks.join(","),
  FARTHING_DISCOVERY_URLS: catalogue,
  FARTHING_ALLOW_HOSTS: "127.0.0.1",
});

const purchases = {};

function buildArguments(order, requestKey) {
  const buildOption = (name, value) => (value === undefined ? [] : [name, value]);
  const common = [...buildOption("--user", order.account), ...buildOption("--request-key", requestKey)];
  if (order.to) return ["send", order.to, order.usd, "--network", order.network, "--memo", order.memo, ...common];
  return [
    ...(order.access === "session" ? ["session", "start", ...(order.sessionArguments ?? [])] : ["pay"]),
    ...(order.access === "pay" ? ["--skip-session-check"] : []),
    origin + order.path,
    ...common,
    ...buildOption("--request", order.method),
    ...(order.headers ?? []).flatMap((header) => ["--header", header.join(": ")]),
    ...buildOption("--data", order.body),
    ...buildOption("--tool", order.tool),
    ...buildOption("--max-usd", order.max_usd),
  ];
}

/** Makes the purchase `name`, which is also its request key unless `order.keyless` is set. */
async function makePurchase(name, expectedOutcome, order, injectedFault) {
  [fault, paidRequest] = [injectedFault, undefined];
  // Accounts other than the owner's can spend only if the operator sets FARTHING_SPEND.
  const overrides = order.account ? { FARTHING_SPEND: "1" } : {};
  const report = await runCommand(buildArguments(order, order.keyless ? undefined : name), { overrides });
  assert.equal(report.outcome, expectedOutcome, `${name}: ${JSON.stringify(report)}`);
  purchases[name] = { id: report.payment_id, order: { ...order, sessionArguments: undefined }, paid_request: paidRequest };
  fault = undefined;
  return report;
}

// Accounts, phrases and limits.

const findPhrases = (exported) => JSON.stringify(exported).match(/(?<=")[a-z]+( [a-z]+){11,}(?=")/g);
await runCommand(["status"]);
const sourceWallet = await runCommand(["wallet", "export"], { overrides: { FARTHING_HOME: path.join(temporaryDirectory, "donor") } });
await runCommand(["wallet", "import", "--replace"], { input: findPhrases(sourceWallet)[0] });
await runCommand(["user", "add", "second"]);
const addresses = {};
for (const account of ["owner", "second"]) {
  const status = await runCommand(["status", "--user", account]);
  addresses[account] = Object.fromEntries(status.networks.map(({ name, address }) => [name, address]));
  for (const { name, address } of status.networks) assert((await postJson(sandbox.faucet, { network: name, address })).ok);
  await runCommand(["spend", "on", "--user", account]);
}
await runCommand(["limits", "--per-call", "0.06", "--per-hour", "1.5", "--per-day", "3.5"]);
await runCommand(["limits", "--agent", "local", "--per-day", "2.5"]);
await runCommand(["limits", "--user", "second", "--per-call", "0.07", "--per-hour", "0.7", "--per-day", "1.7"]);

// Credentials. They need the server, whose reconciler must not run after payments that have to stay unverified.

const findToken = (created) => JSON.stringify(created).match(/farthing_[\w-]{20,}/)[0];
const secrets = {
  passphrase: PASSPHRASE,
  bearer: findToken(await runCommand(["token", "create", "buyer", "--per-call", "0.02", "--per-hour", "0.2", "--per-day", "0.4"])),
  read_bearer: findToken(await runCommand(["token", "create", "reader", "--scope", "wallet:read"])),
  revoked_bearer: findToken(await runCommand(["token", "create", "revoked"])),
};
await runCommand(["token", "revoke", "revoked"]);
const createSignInLink = async () => (await runCommand(["console"])).login_link.split("/").at(-1);

const host = await findFreeOrigin();
const server = startServer(["serve", "--listen", new URL(host).host]);
await waitUntil("the server listens", () => fetch(`${host}/healthz`).catch(() => false));
const loginResponse = await fetch(`${host}/sign-in/${await createSignInLink()}`, { redirect: "manual" });
const cookie = loginResponse.headers.getSetCookie()[0].split(";")[0];
const csrf = (await (await fetch(`${host}/security`, { headers: { cookie } })).text()).match(/name="csrf" value="(\w+)"/)[1];
assert.equal((await postForm(`${host}/security`, { csrf, passphrase: PASSPHRASE, repeated: PASSPHRASE }, cookie)).status, 303);
assert.equal((await postForm(`${host}/security/phrase`, { csrf }, cookie)).status, 303);

const metadata = await (await fetch(`${host}/.well-known/oauth-authorization-server`)).json();
const redirect_uri = "http://127.0.0.1:1/callback";
const registration = { client_name: "Fixture client", redirect_uris: [redirect_uri] };
const { client_id } = await (await postJson(metadata.registration_endpoint, registration)).json();
const code_verifier = randomBytes(32).toString("hex");
const code_challenge = createHash("sha256").update(code_verifier).digest("base64url");
const query = new URLSearchParams({ client_id, redirect_uri, code_challenge, code_challenge_method: "S256", response_type: "code" });
const consent = await postForm(`${metadata.authorization_endpoint}?${query}`, { csrf, decision: "approve" }, cookie);
const code = new URL(consent.headers.get("location")).searchParams.get("code");
const grant = { grant_type: "authorization_code", code, code_verifier, client_id, redirect_uri };
const { access_token, refresh_token } = await (await postForm(metadata.token_endpoint, grant)).json();
assert(access_token && refresh_token, "the OAuth grant returned no tokens");
Object.assign(secrets, { client_id, access_token, refresh_token, resource: `${host}/mcp`, cookie: cookie.split("=")[1] });

/** Buys as the agent `buyer`, over HTTP. */
async function purchaseByBearer(name, order) {
  const toolArguments = { resource_url: origin + order.path, request_key: name };
  const message = { jsonrpc: "2.0", id: name, method: "tools/call", params: { name: "pay_and_call", arguments: toolArguments } };
  const headers = { authorization: `Bearer ${secrets.bearer}`, accept: "application/json, text/event-stream" };
  const responseText = await (await postJson(`${host}/mcp`, message, headers)).text();
  const id = responseText.match(/pay_[0-9a-f]{32}/)?.[0];
  assert(id, `${name}: ${responseText}`);
  purchases[name] = { id, order: { ...order, agent: "buyer" } };
}
await purchaseByBearer("final-bearer", { path: "/evm/weather?city=Bearer" });

// Purchases that become final.

await makePurchase("void", "pending", { path: "/evm/weather?timeout=15" }, "withhold");
await makePurchase("final-solana", "ok", { path: "/sol/weather" });
await makePurchase("final-post", "ok", { path: "/stall/x402/evm/honest", ...REQUEST_WITH_BODY });
await makePurchase("final-tool", "ok", { path: "/mcp", ...TOOL_CALL });
await makePurchase("final-api-key", "ok", { path: "/evm/weather?city=Lima&api_key=throwaway" });
await makePurchase("final-multi-part", "ok", { path: "/evm/large?bytes=132000" });
await makePurchase("final-collected", "ok", { path: "/evm/weather?city=Collected", keyless: true });
await makePurchase("final-second-account", "ok", { path: "/evm/weather", account: "second" });
const sessionArguments = ["--label", "Fixture", "--scope", "prefix", "--ttl-seconds", "7200"];
const activeSession = await makePurchase("final-session", "ok", { path: "/session/data", access: "session", sessionArguments });
await runCommand(["session", "fetch", activeSession.session_id, `${origin}/session/data/1`]);
const endedSession = await makePurchase("final-ended-session", "ok", { path: "/session/ended", access: "session" });
await runCommand(["session", "end", endedSession.session_id]);
await makePurchase("undelivered", "undelivered", { path: "/evm/weather?city=Lost" }, "lose");
await makePurchase("undelivered-idempotent", "undelivered", { path: "/idempotent/evm/weather" }, "lose");
await makePurchase("undelivered-sign-in", "undelivered", { path: "/siwx/article" }, "lose");

const denied = await makePurchase("denied", "needs_approval", { path: "/evm/weather?usd=0.11" });
await runCommand(["deny", denied.payment_id]);
const approved = await makePurchase("final-approved", "needs_approval", { path: "/evm/weather?usd=0.12" });
await runCommand(["approve", approved.payment_id, "--yes"]);
// The owner's approval stores the response, and the agent has not acknowledged it.
const uncollected = await makePurchase("uncollected", "needs_approval", { path: "/evm/weather?usd=0.13", keyless: true });
await runCommand(["approve", uncollected.payment_id, "--yes"]);

// A free response is stored if it has more than one page.
const freeSeller = await startBufferedServer(() => ({ status: 200, headers: { "content-type": "text/plain" }, body: "free text\n".repeat(2500) }));
const free = await runCommand(["pay", freeSeller.origin]);
assert.match(free.payment_id, /^ans_/);

// Intents. The wallet's own transfer substitutes for the one that a user would sign.

async function prepareIntent(key) {
  const options = ["--payer", addresses.owner[EVM], "--purpose", `Purpose of ${key}`, "--request-key", key, "--network", EVM];
  return (await runCommand(["transfer", "prepare", EVM_RECIPIENT, "0.03", ...options])).business_intent_id;
}
const intents = { ready: await prepareIntent("ready"), unknown: await prepareIntent("unknown"), committed: await prepareIntent("committed") };
await runCommand(["transfer", "submit", intents.unknown, `0x${"ab".repeat(32)}`]);
const transfer = { network: EVM, to: EVM_RECIPIENT, usd: "0.03", memo: "final memo" };
const solanaTransfer = { network: SOLANA, to: addresses.second[SOLANA], usd: "0.03", memo: "final Solana memo" };

/** The first transfer to an address needs approval. */
async function makeFirstTransfer(name, order) {
  return runCommand(["approve", (await makePurchase(name, "needs_approval", order)).payment_id, "--yes"]);
}
const approvedTransfer = await makeFirstTransfer("final-transfer", transfer);
await makeFirstTransfer("final-solana-transfer", solanaTransfer);
await runCommand(["transfer", "submit", intents.committed, approvedTransfer.payment.transaction]);

const search = await runCommand(["find", "umbrella"]);
assert.equal(search.count, 1, JSON.stringify(search));
await waitUntil("all payments are final", async () => {
  await runCommand(["reconcile"]);
  return queryLedger("SELECT id FROM payments WHERE claim IS NOT NULL AND evidence <> 'final'").length === 0;
});
process.kill(-server.pid, "SIGTERM");
servers.delete(server);
await waitUntil("the server has stopped", () => fetch(`${host}/healthz`).then(() => false, () => true));
secrets.sign_in_link = await createSignInLink();

// Purchases that await approval because they exceed the per-call cap.

for (const [name, order] of Object.entries({
  "waiting-http": { path: "/stall/x402/evm/honest?usd=0.08", ...REQUEST_WITH_BODY, max_usd: "0.09" },
  "waiting-tool": { path: "/mcp?usd=0.08", ...TOOL_CALL },
  "waiting-session": { path: "/session/data/new?usd=0.08", access: "session" },
  "waiting-skip-session": { path: "/session/data/paid?usd=0.08", access: "pay" },
  "waiting-transfer": { ...transfer, usd: "0.08", memo: "waiting memo" },
  "waiting-solana-transfer": { ...solanaTransfer, usd: "0.08", memo: "waiting Solana memo" },
})) {
  await makePurchase(name, "needs_approval", order);
}

// Purchases that are not final. Solana's payments expire soonest, so they come last.

await makePurchase("unverified", "ok", { path: "/evm/weather?city=Unverified" });
await makePurchase("included", "undelivered", { path: "/evm/weather?city=Included" }, "lose");
for (const [name, order] of Object.entries({
  "pending-eip3009": { path: "/evm/weather?usd=0.002" },
  "pending-keyless": { path: "/evm/weather?usd=0.003", keyless: true },
  "pending-permit2": { path: "/permit2/weather" },
  // Two Permit2 payments of one address would carry permits with the same nonce.
  "pending-upto": { path: "/upto/meter", account: "second" },
  "pending-mpp": { path: "/mpp/evm/weather" },
  "pending-tool": { path: "/mcp/sse", ...TOOL_CALL },
  "pending-redirect": { path: "/redirect" },
  "pending-post": { path: "/stall/x402/evm/honest?usd=0.004", ...REQUEST_WITH_BODY, method: "POST" },
  "pending-v1": { path: "/v1/evm/weather?timeout=300" },
  "pending-transfer": { ...transfer, usd: "0.04", memo: "pending memo" },
  "pending-solana-transfer": { ...solanaTransfer, usd: "0.04", memo: "pending Solana memo" },
  "pending-solana": { path: "/sol/weather?usd=0.005" },
})) {
  await makePurchase(name, "pending", order, "withhold");
}

// The snapshot, and what the binary reports about it.

const [{ format }] = queryLedger("SELECT MAX(step) AS format FROM migrations");
const outputDirectory = path.join(FIXTURES, `format-${format}`);
const expected = { time_ms: Date.now() + OFFSET_SECONDS * 1000, origin, catalogue, secrets, search, accounts: {}, intents: {}, purchases };
fs.rmSync(outputDirectory, { recursive: true, force: true });
fs.mkdirSync(outputDirectory, { recursive: true });
fs.copyFileSync(path.join(home, "master.key"), path.join(outputDirectory, "master.key"));
queryLedger("VACUUM INTO ?", path.join(outputDirectory, "ledger.db"));

async function callSolana(method, ...params) {
  const { result, error } = await (await postJson(nodes[SOLANA], { jsonrpc: "2.0", id: 1, method, params })).json();
  assert(!error, `${method}: ${JSON.stringify(error)}`);
  return result;
}

/** A Solana payment is valid only on the chain that issued its blockhash, so the tests replay that chain's responses. */
async function recordSolana() {
  const { account } = JSON.parse(queryLedger("SELECT claim FROM payments WHERE id = ?", purchases["pending-solana"].id)[0].claim);
  const options = { commitment: "confirmed", encoding: "base64", maxSupportedTransactionVersion: 0 };
  const entries = await callSolana("getSignaturesForAddress", account, { commitment: "confirmed" });
  const transactions = {};
  for (const { signature } of entries) transactions[signature] = await callSolana("getTransaction", signature, options);
  const accounts = await callSolana("getMultipleAccounts", [account], options);
  return { account, entries, transactions, accounts, tip: await callSolana("getEpochInfo", { commitment: "finalized" }) };
}
expected.solana = { unspent: await recordSolana() };
assert.equal((await forwardRequest(sandbox.url, purchases["pending-solana"].paid_request)).status, 200);
expected.solana.spent = await recordSolana();

for (const account of Object.keys(addresses)) {
  const report = (...args) => runCommand([...args, "--user", account]);
  expected.accounts[account] = {
    addresses: addresses[account],
    phrases: findPhrases(await report("wallet", "export", "--all")),
    status: await report("status"),
    history: await report("history"),
    sessions: await report("session", "status"),
    agents: await report("token", "list"),
  };
}
expected.buyer_limits = await runCommand(["limits", "--agent", "buyer"]);
expected.session = await runCommand(["session", "status", activeSession.session_id]);
for (const [key, id] of Object.entries(intents)) expected.intents[key] = await runCommand(["transfer", "show", id]);
purchases.free = { id: free.payment_id, order: {} };
for (const purchase of Object.values(purchases)) {
  const args = ["show", purchase.id, "--user", purchase.order.account ?? "owner"];
  purchase.report = await runCommand(args);
  if (purchase.report.next_offset) {
    const file = path.join(temporaryDirectory, purchase.id);
    await runCommand([...args, "--output", file]);
    purchase.sha256 = createHash("sha256").update(fs.readFileSync(file)).digest("hex");
    delete purchase.report.result;
  }
  const [row] = queryLedger("SELECT evidence, claim FROM payments WHERE id = ?", purchase.id);
  if (row?.evidence === "final" && purchase.report.outcome !== "undelivered") delete purchase.paid_request;
  else purchase.from_block = JSON.parse(row?.claim ?? "{}").from_block;
}
fs.writeFileSync(path.join(outputDirectory, "expected.json"), `${JSON.stringify(expected, null, 1)}\n`);

for (const { name } of queryLedger("SELECT name FROM sqlite_schema WHERE type = 'table'")) {
  console.log(name, queryLedger(`SELECT COUNT(*) AS count FROM ${name}`)[0].count);
}
console.table(queryLedger("SELECT request_key, scheme, state, evidence, reason, collected FROM payments ORDER BY id"));
process.exit(0);

// Runs the binary: a sandbox that provides chains and sellers, and wallets configured to use it.
import { spawn } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { runJsonCommand } from "../../support/farthing.js";

export const BINARY = resolve(process.env.FARTHING_BIN ?? join(import.meta.dirname, "../../../target/debug/farthing"));
const UNREACHABLE_URL = "http://127.0.0.1:1";
/** No run may reach a public network or catalogue. */
export const OFFLINE_ENV = { FARTHING_NETWORKS: `base-sepolia=${UNREACHABLE_URL}`, FARTHING_DISCOVERY_URLS: UNREACHABLE_URL };

/** Returns the first capture group of the first line of `stream` that matches `pattern`. */
export async function waitForOutput(stream, pattern) {
  for await (const line of createInterface(stream)) {
    const match = line.match(pattern);
    if (!match) continue;
    setImmediate(() => stream.resume());
    return match[1];
  }
  throw new Error(`the process output ended with no line matching ${pattern}`);
}

export async function startSandbox() {
  const child = spawn(BINARY, ["mcp", "--sandbox"], { env: OFFLINE_ENV });
  const { networks, url, faucet } = JSON.parse(await waitForOutput(child.stderr, /^Sandbox: (.*)/));
  return {
    networks,
    getUrl: (path) => new URL(path, url).href,
    host: new URL(url).host,
    /** Funds `address` with $5 and gas. */
    async fund(network, address) {
      const headers = { "content-type": "application/json" };
      const response = await fetch(faucet, { method: "POST", headers, body: JSON.stringify({ network, address }) });
      if (!response.ok) throw new Error(`the faucet returned status ${response.status}: ${await response.text()}`);
    },
    stop: () => child.stdin.end(),
  };
}

/** Creates an unfunded wallet in a temporary home, with spending off. It is removed after the test `t`. */
export async function createWallet(t, sandbox, networks = sandbox.networks) {
  const home = await mkdtemp(join(tmpdir(), "farthing-browser-"));
  const env = { ...OFFLINE_ENV, FARTHING_HOME: home, FARTHING_NETWORKS: networks, FARTHING_ALLOW_HOSTS: sandbox.host };
  const clients = [];
  t.after(async () => {
    await Promise.all(clients.map((client) => client.close()));
    await rm(home, { recursive: true, maxRetries: 3 });
  });

  const runCommand = (...args) => runJsonCommand(BINARY, args, { env });
  return {
    home,
    env,
    runCommand,
    async fund() {
      for (const { name, address } of (await runCommand("status")).networks) await sandbox.fund(name, address);
    },
    /** Starts an MCP client with its own stdio server. */
    async startAgent() {
      const client = new Client({ name: "browser-tests", version: "0" });
      const transport = new StdioClientTransport({ command: BINARY, args: ["mcp"], env });
      clients.push(client);
      await client.connect(transport);
      const callTool = async (name, args = {}) => (await client.callTool({ name, arguments: args })).structuredContent;
      const pay = (path, args) => callTool("pay_and_call", { resource_url: sandbox.getUrl(path), ...args });
      return { callTool, pay, pid: transport.pid, close: () => client.close() };
    },
  };
}

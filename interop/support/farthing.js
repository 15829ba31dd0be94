// Clients for farthing's command line and its MCP endpoint over HTTP.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** Runs `binary` with `args` and `--json`, and parses its stdout. `options` are those of `execFile`. */
export async function runJsonCommand(binary, args, options) {
  const { stdout } = await promisify(execFile)(binary, [...args, "--json"], options);
  return JSON.parse(stdout);
}

/** Calls the tool `name` in one stateless request, and returns the JSON-RPC result. */
export async function callHttpTool(mcpUrl, bearerToken, name, args) {
  const response = await fetch(mcpUrl, {
    method: "POST",
    headers: { authorization: `Bearer ${bearerToken}`, "content-type": "application/json", accept: "application/json, text/event-stream" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: args } }),
  });
  assert.equal(response.status, 200);
  return (await response.json()).result;
}

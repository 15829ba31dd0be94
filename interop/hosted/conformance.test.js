// The official MCP conformance scenarios that need no fixture tools.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { request } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { findFreeOrigin, startHttpServer } from "../support/http.js";
import { startServer } from "./support.js";

const CONFORMANCE_BINARY = join(import.meta.dirname, "node_modules/.bin/conformance");
const SCENARIOS = {
  "2025-11-25": ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"],
  "2026-07-28": ["tools-list", "dns-rebinding-protection", "server-sse-multiple-streams", "server-stateless", "caching", "http-header-validation"],
};

// The suite cannot send a token, so a proxy adds one and forwards the rest unchanged.
const proxy = await startHttpServer((incoming, outgoing) => {
  const headers = { ...incoming.headers, authorization: `Bearer ${server.token}` };
  const upstreamRequest = request(upstreamUrl, { method: incoming.method, headers }, (response) => response.pipe(outgoing.writeHead(response.statusCode, response.headers)));
  incoming.pipe(upstreamRequest.on("error", () => outgoing.destroy()));
});
const upstreamUrl = new URL("/mcp", await findFreeOrigin());
const server = await startServer(["--sandbox"], { FARTHING_PUBLIC_URL: proxy.url }, upstreamUrl.host);
after(() => Promise.all([proxy.stop(), server.stop()]));

for (const [version, scenarios] of Object.entries(SCENARIOS)) {
  for (const scenario of scenarios) {
    test(`${scenario} at ${version}`, async () => {
      const flags = ["--url", server.mcp_url, "--scenario", scenario, "--spec-version", version];
      const baseline = ["--expected-failures", join(import.meta.dirname, "expected-failures.yml")];
      const { stdout } = await promisify(execFile)(CONFORMANCE_BINARY, ["server", ...flags, ...baseline]).catch((error) => assert.fail(error.stdout + error.stderr));
      // A scenario that is skipped exits 0 too.
      assert.match(stdout, /Passed: [1-9]/);
    });
  }
}

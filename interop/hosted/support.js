// Runs `farthing serve`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { BINARY, OFFLINE_ENV, waitForOutput } from "../browser/support/farthing.js";

/** Returns the fields of the server's startup JSON, and `stop`. */
export async function startServer(flags, env, address = "127.0.0.1:0") {
  const child = spawn(BINARY, ["serve", "--listen", address, "--json", ...flags], {
    env: { ...OFFLINE_ENV, RUST_LOG: "warn", ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  return { ...JSON.parse(await waitForOutput(child.stdout, /^(\{.*)/)), stop: () => (child.kill(), exited) };
}

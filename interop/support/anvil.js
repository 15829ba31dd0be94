import { createRequire } from "node:module";
import { dirname, join } from "node:path";

/** Returns the path of the anvil binary in the dependencies of the module at `importerUrl`. */
export function resolveAnvilPath(importerUrl) {
  const arch = process.arch === "x64" ? "amd64" : process.arch;
  const manifest = createRequire(importerUrl).resolve(`@foundry-rs/anvil-${process.platform}-${arch}/package.json`);
  return join(dirname(manifest), "bin", "anvil");
}

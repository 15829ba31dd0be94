// The testbed: local chains, the official facilitator and the sellers, all on loopback.
import { generateKeyPairSync } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { getBase58Decoder } from "@solana/kit";
import express from "express";
import { generatePrivateKey, privateKeyToAddress } from "viem/accounts";
import { startChains } from "./chains/index.mjs";
import { createFacilitatorRouter } from "./facilitator.mjs";
import { startHttpServer } from "../support/http.js";
import { createBenchSeller } from "./sellers/bench.mjs";
import { createSellerRouter } from "./sellers/index.mjs";
import { toAtomic } from "./usd.mjs";

const NETWORK_NAMES = { evm: "base-sepolia", sol: "solana-devnet", arc: "arc-testnet" };

export const tempDirectory = mkdtempSync(join(tmpdir(), "farthing-official-"));
process.on("exit", () => rmSync(tempDirectory, { recursive: true, force: true, maxRetries: 5 }));

export const createHome = () => mkdtempSync(join(tempDirectory, "home-"));

export async function startTestbed() {
  const chains = await startChains();
  const sellerApp = express();
  const servers = await Promise.all([sellerApp, express().use(createFacilitatorRouter(chains)), createBenchSeller(chains)].map((handler) => startHttpServer(handler)));
  const [url, facilitatorUrl, benchUrl] = servers.map((server) => server.url);
  sellerApp.use(await createSellerRouter({ chains, origin: url, facilitatorUrl }));
  const stop = () => Promise.all([...servers, ...Object.values(chains)].map((service) => service.stop()));
  return { chains, url, facilitatorUrl, benchUrl, stop };
}

/** Generates keys and an empty home, and funds `usd` on each of `fundedChains`. */
export async function createWallet(testbed, usd, fundedChains = ["evm", "sol"]) {
  const evmKey = generatePrivateKey();
  const { d, x } = generateKeyPairSync("ed25519").privateKey.export({ format: "jwk" });
  const [seed, publicKey] = [d, x].map((part) => Buffer.from(part, "base64url"));
  const encodeBase58 = (...parts) => getBase58Decoder().decode(Buffer.concat(parts));

  const addresses = { evm: privateKeyToAddress(evmKey), arc: privateKeyToAddress(evmKey), sol: encodeBase58(publicKey) };
  await Promise.all(fundedChains.map((chain) => testbed.chains[chain].fund(addresses[chain], toAtomic(usd))));
  return { addresses, evmKey, solanaKey: encodeBase58(seed, publicKey), home: createHome() };
}

/** Returns the environment variables that configure farthing for `testbed`, with spending on. */
export function buildEnvironment(testbed, wallet) {
  return {
    FARTHING_HOME: join(wallet.home, "farthing"),
    FARTHING_NETWORKS: Object.entries(NETWORK_NAMES).map(([chain, name]) => `${name}=${testbed.chains[chain].rpcUrl}`).join(),
    FARTHING_DISCOVERY_URLS: testbed.facilitatorUrl,
    FARTHING_ALLOW_HOSTS: "127.0.0.1",
    FARTHING_SPEND: "1",
    AGENT_PRIVATE_KEY: wallet.evmKey,
    SOLANA_PRIVATE_KEY: wallet.solanaKey,
  };
}

/** Verifies a version 2 payment with the facilitator, against the requirements in its `accepted` field. */
export async function verifyPayment(testbed, paymentPayload) {
  const response = await fetch(`${testbed.facilitatorUrl}/verify`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ paymentPayload, paymentRequirements: paymentPayload?.accepted }),
  });
  return response.json();
}

// A seller of each kind, on the official packages.
import { HTTPFacilitatorClient, x402ResourceServer } from "@x402/core/server";
import { ExactEvmScheme } from "@x402/evm/exact/server";
import { UptoEvmScheme } from "@x402/evm/upto/server";
import { setSettlementOverrides } from "@x402/express";
import { declareEip2612GasSponsoringExtension } from "@x402/extensions";
import { ExactSvmScheme } from "@x402/svm/exact/server";
import express from "express";
import { toAtomic } from "../usd.mjs";
import { DEFAULT_PRICE_USD, handleWeather } from "./weather.mjs";
import { createMcpSeller } from "./mcp.mjs";
import { createMppSellers } from "./mpp.mjs";
import { createPaidRouter } from "./paid-routes.mjs";
import { createSiwxSeller } from "./siwx.mjs";
import { createV1Seller } from "./v1.mjs";

export async function createSellerRouter({ chains, origin, facilitatorUrl }) {
  const resourceServer = new x402ResourceServer(new HTTPFacilitatorClient({ url: facilitatorUrl }))
    .register(chains.evm.network, new ExactEvmScheme())
    .register(chains.evm.network, new UptoEvmScheme())
    .register(chains.arc.network, new ExactEvmScheme())
    .register(chains.sol.network, new ExactSvmScheme());
  await resourceServer.initialize();

  const buildRoute = (path, chain, overrides) => ({ method: "GET", path, usd: DEFAULT_PRICE_USD, chains: [chain], description: "Weather", handler: handleWeather, ...overrides });
  const extensions = declareEip2612GasSponsoringExtension();
  const paidRoutes = [
    ...Object.entries(chains).map(([name, chain]) => buildRoute(`/${name}/weather`, chain)),
    buildRoute("/permit2/weather", chains.evm, { paymentMethod: { assetTransferMethod: "permit2" }, extensions }),
    buildRoute("/upto/weather", chains.evm, { usd: "0.05", paymentMethod: { scheme: "upto" }, extensions, handler: handleMeteredWeather }),
  ];
  const context = { resourceServer, chains, origin, facilitatorUrl };
  return express
    .Router()
    .use(express.raw({ type: () => true }))
    .use([createSiwxSeller, createV1Seller, createMppSellers, createMcpSeller].map((createSeller) => createSeller(context)))
    .use(createPaidRouter(resourceServer, paidRoutes));
}

function handleMeteredWeather(req, res) {
  setSettlementOverrides(res, { amount: String(toAtomic(DEFAULT_PRICE_USD)) });
  handleWeather(req, res);
}

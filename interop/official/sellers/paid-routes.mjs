// A paid route has the form:
//   { method, path, usd, chains, paymentMethod?, description, extensions?, handler }
// `paymentMethod` is `{ scheme?, assetTransferMethod? }`, for anything but plain `exact`.
import { paymentMiddleware } from "@x402/express";
import express from "express";
import { toAtomic } from "../usd.mjs";

/** Returns a router that serves `paidRoutes` and charges for them. */
export function createPaidRouter(resourceServer, paidRoutes) {
  const router = express.Router().use(createPaymentMiddleware(resourceServer, paidRoutes));
  for (const { method, path, handler } of paidRoutes) router[method.toLowerCase()](path, handler);
  return router;
}

/** Returns the official middleware for `paidRoutes`. A method or the end of a path may be `*`. */
export function createPaymentMiddleware(resourceServer, paidRoutes) {
  const routes = Object.fromEntries(paidRoutes.map((paidRoute) => [`${paidRoute.method} ${paidRoute.path}`, buildRouteConfig(paidRoute)]));
  const syncFacilitator = false; // the resource server is already initialised
  return paymentMiddleware(routes, resourceServer, undefined, undefined, syncFacilitator);
}

/** A USDC payment option in the form that the official resource server takes. */
export function buildPaymentOption(chain, amountAtomic, { scheme = "exact", assetTransferMethod } = {}) {
  const extra = assetTransferMethod ? { ...chain.extra, assetTransferMethod } : chain.extra;
  const price = { amount: String(amountAtomic), asset: chain.usdc, extra };
  return { scheme, network: chain.network, payTo: chain.payTo, price };
}

function buildRouteConfig({ usd, chains, paymentMethod, description, extensions }) {
  return { accepts: chains.map((chain) => buildPaymentOption(chain, toAtomic(usd), paymentMethod)), description, mimeType: "application/json", extensions };
}

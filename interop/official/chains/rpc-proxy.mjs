// The buyers' RPC proxy, which counts calls and injects faults. The facilitator connects to the node directly.
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { startHttpServer } from "../../support/http.js";

const FaultSchema = z.strictObject({ mode: z.enum(["ok", "down", "429", "slow"]), delayMs: z.number().nonnegative().default(5000) });
const NO_FAULT = { mode: "ok" };

export async function startRpcProxy(nodeUrl) {
  const counts = new Map();
  let fault = NO_FAULT;

  async function forwardRequest(req, res) {
    const body = await text(req);
    for (const method of parseMethodNames(body)) counts.set(method, (counts.get(method) ?? 0) + 1);

    const { mode, delayMs } = fault;
    if (mode === "down") return req.socket.resetAndDestroy();
    if (mode === "429") return res.writeHead(429, { "content-type": "text/plain", "retry-after": "1" }).end("Too Many Requests\n");
    if (mode === "slow") await sleep(delayMs, undefined, { ref: false });

    const response = await fetch(nodeUrl, { method: req.method, headers: buildContentTypeHeader(req.headers["content-type"]), body: body || undefined });
    const bytes = Buffer.from(await response.arrayBuffer());
    res.writeHead(response.status, buildContentTypeHeader(response.headers.get("content-type"))).end(bytes);
  }

  return {
    ...(await startHttpServer((req, res) => forwardRequest(req, res).catch(() => res.writeHead(502).end()))),
    getCallCounts: () => Object.fromEntries(counts),
    setFault(config) {
      const parsed = FaultSchema.safeParse(config);
      if (!parsed.success) throw new Error(z.prettifyError(parsed.error));
      fault = parsed.data;
    },
    reset() {
      counts.clear();
      fault = NO_FAULT;
    },
  };
}

const buildContentTypeHeader = (value) => (value ? { "content-type": value } : {});

/** Returns one method name per call, including each call in a batch. */
function parseMethodNames(body) {
  try {
    return [JSON.parse(body)].flat().map(({ method }) => String(method));
  } catch {
    return ["(unreadable)"];
  }
}

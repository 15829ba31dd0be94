// Loopback HTTP servers. Modules in this directory import only Node built-ins, so every package in interop/ can use them.
import { once } from "node:events";
import { createServer } from "node:http";

/** Serves `handler` on the loopback `port`, by default a free one. */
export async function startHttpServer(handler, port = 0) {
  const server = createServer(handler).listen(port, "127.0.0.1");
  server.keepAliveTimeout = 0; // a client would see the closing of an idle connection as a network error
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    async stop() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}

/** Returns a loopback origin whose port is currently unbound. */
export async function findFreeOrigin() {
  const server = await startHttpServer();
  await server.stop();
  return server.url;
}

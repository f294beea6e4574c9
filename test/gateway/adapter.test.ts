import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { Hono } from "hono";
import { expect, onTestFinished, test } from "vitest";
import { ANSWERED, type Env, listenerOf } from "../../src/gateway/http/adapter.ts";

/** All that the server says until it hangs up. */
async function exchange(line: string, header = "connection: close") {
  const app = new Hono<Env>().on(["GET", "POST"], "/a/:name", ({ req, env }) => {
    env.outgoing.end(`<${req.param("name")} ${req.query("q")}>`);
    return ANSWERED;
  });
  const server = createServer({ keepAliveTimeout: 0 }, listenerOf(app)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const socket = connect(server.address().port, "127.0.0.1");
  socket.write(`${line} HTTP/1.1\r\nhost: here\r\n${header}\r\n\r\n`);
  return (await socket.toArray()).join("");
}

test.for([
  ["GET /a/b%20c?q=\\/%2e/", /^HTTP\/1.1 200.*<b c \\\/\.\/>$/s],
  ["GET http://there/a/b?q=1", /^HTTP\/1.1 200.*<b 1>$/s],
  ["HEAD /a/b", /^HTTP\/1.1 200.*\r\n\r\n$/s],
  ["GET /x/%2E%2e/a/b", /^HTTP\/1.1 400.*malformed/s],
  ["GET /a\\b", /^HTTP\/1.1 400.*malformed/s],
  ["OPTIONS *", /^HTTP\/1.1 400.*malformed/s],
])("%s", async ([line, answer]) => {
  expect(await exchange(line)).toMatch(answer);
});

test("a body that never comes does not keep an answered connection", async () => {
  expect(await exchange("POST /a/b?q=1", "content-length: 100")).toMatch(/<b 1>$/);
});

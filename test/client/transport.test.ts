import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { expect, onTestFinished, test } from "vitest";
import { Api } from "../../src/client/api.ts";
import { attachToGateway } from "../../src/library/frameworks/gateway-bus.ts";
import { newTlsKey } from "../../src/services/trust/agent-keys.ts";
import { newAuthority, signMachine } from "../../src/services/trust/certificates.ts";
import { collect, jobView, scriptedJob, stage } from "../gateway/stage.ts";
import { until } from "../support/wait.ts";

const never = () => new Promise(() => {});

async function impostor(handle) {
  const server = createServer(handle);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

test("a submission that a gateway dies on is repeated with the same key", async () => {
  const { api, sent, gateways } = await stage(
    { submit: (_, { from }) => (from.endsWith(".0") ? never() : { id: "1" }) },
    { gateways: 2 },
  );
  const submitted = api.submit({ command: "true" });
  await until(() => sent("submit").length > 0, "the first try");
  await gateways[0].close();
  expect(await submitted).toEqual({ id: "1" });
  const keys = () => new Set(sent("submit").map(({ key }) => key)).size;
  expect(keys()).toBe(1);
  await api.submit({ command: "true" });
  expect(keys()).toBe(2);
});

test.for([
  ["hangs", () => {}],
  ["is gone behind a proxy", (_, response) => response.writeHead(502).end("<html>")],
  ["stalls in mid-answer", (_, response) => response.write("{")],
])("a gateway that %s is left for the next", async ([, handle]) => {
  const job = scriptedJob(1);
  const { urls } = await stage({ ...job.handlers, listRoles: () => [] });
  const endpoint = { urls: [await impostor(handle), ...urls], token: "root-token" };
  expect(await new Api(endpoint, { silenceMs: 200 }).listRoles()).toEqual([]);
  const events = await collect(new Api(endpoint, { silenceMs: 200 }).logs("1"));
  expect(events.at(-1)).toMatchObject({ type: "job" });
});

test("a cluster that is down fails without a retry; one that was up is given time", async () => {
  const { api, urls, gateways, restart } = await stage({ listRoles: () => [] });
  await api.listRoles();
  await gateways[0].close();
  const patient = api.listRoles();
  const fresh = new Api({ urls, token: "root-token", dir: "/state" }, { retryForMs: Infinity });
  await expect(fresh.listRoles()).rejects.toMatchObject({
    code: "unreachable",
    message: "the cluster in /state does not answer (connection refused): start it with `allot up`",
  });
  await restart(0);
  expect(await patient).toEqual([]);
});

test("retries are bounded, and the last cause is given", async () => {
  const error = { code: "unavailable", message: "no leader" };
  const url = await impostor((_, response) =>
    response.writeHead(503).end(JSON.stringify({ error })),
  );
  await expect(new Api({ urls: [url], token: "t" }, { retryForMs: 100 }).status()).rejects.toThrow(
    `the cluster at ${url} does not answer (no leader)`,
  );
});

test.for([200, 404])(
  "some other server, answering %i, is not taken for a cluster",
  async (status) => {
    const url = await impostor((_, response) => response.writeHead(status).end("<html>\n"));
    const api = new Api({ urls: [url], token: "t" });
    await expect(api.status()).rejects.toThrow("is not an allot cluster");
    await expect(collect(api.logs("1"))).rejects.toThrow("is not an allot cluster");
  },
);

test("refusals keep their codes", async () => {
  const { api, urls } = await stage({
    showJob: ({ job }) => ({ refusal: { code: job, message: "no" } }),
  });
  for (const code of ["invalid", "not-found", "conflict", "full"]) {
    await expect(api.showJob(code)).rejects.toMatchObject({ name: "AllotError", code });
  }
  await expect(api.showJob("..")).rejects.toMatchObject({ code: "invalid" });
  for (const token of ["wrong", "ann-token"]) {
    const refused = new Api({ urls, token }).removeAgent("a");
    await expect(refused).rejects.toMatchObject({ code: "unauthorized" });
  }
});

test("a key that no header can carry is refused", async () => {
  const { api } = await stage();
  for (const key of ["", "a\nb", "ключ"]) {
    await expect(api.submit({ command: "true" }, key)).rejects.toMatchObject({ code: "invalid" });
  }
});

test("a wait ends at its time limit, even with no answer, or on an abort or a close", async () => {
  const { api } = await stage({ showJob: ({ job }) => (job === "1" ? jobView() : never()) });
  await expect(api.waitJob("1", { timeoutMs: 0 })).rejects.toMatchObject({ code: "timeout" });
  await expect(api.waitJob("2", { timeoutMs: 0 })).rejects.toMatchObject({ code: "timeout" });
  const signal = AbortSignal.timeout(10);
  await expect(api.waitJob("2", { signal })).rejects.toMatchObject({ name: "TimeoutError" });
  const waiting = api.waitJob("2");
  api.close();
  await expect(waiting).rejects.toThrow("was closed");
});

test("a request that is throttled is sent again when told, for as long as patience lasts", async () => {
  const waits = ["0", "0", null, "3600", ""];
  const url = await impostor((_, response) => {
    const wait = waits.shift();
    if (wait === null) return response.end("[]");
    response.writeHead(429, wait ? { "retry-after": wait } : {});
    response.end(JSON.stringify({ error: { code: "full", message: "too many" } }));
  });
  const api = new Api({ urls: [url], token: "t" });
  expect(await api.listRoles()).toEqual([]);
  await expect(api.listRoles()).rejects.toMatchObject({ code: "full", message: "too many" });
  await expect(api.listRoles()).rejects.toMatchObject({ code: "full" });
  expect(waits).toEqual([]);
});

test("a flood of calls shares a bounded number of connections", async () => {
  const sockets = new Set();
  const url = await impostor((request, response) => {
    sockets.add(request.socket);
    response.end("[]");
  });
  const api = new Api({ urls: [url], token: "t" });
  await Promise.all(Array.from({ length: 600 }, () => api.listRoles()));
  expect(sockets.size).toBeLessThanOrEqual(256);
});

test("HTTPS trusts the cluster's authority alone, and a refusal says what is wrong", async () => {
  const [own, other, key] = [await newAuthority(), await newAuthority(), newTlsKey()];
  const cert = await signMachine(own, "127.0.0.1", key);
  const server = createSecureServer({ cert, key }, (_, response) =>
    response.writeHead(401).end('{"error":{"code":"unauthorized","message":"reached"}}'),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `https://127.0.0.1:${server.address().port}`;
  const plain = (await impostor(() => {})).replace("http", "https");
  for (const [at, ca, outcome] of [
    [url, own.cert, "reached"],
    [url, other.cert, "is not trusted: set ALLOT_CA"],
    [url, undefined, "is not trusted: set ALLOT_CA"],
    [plain, own.cert, "does not speak TLS"],
  ]) {
    const endpoint = { urls: [at], token: "t", ca };
    await expect(new Api(endpoint).status()).rejects.toThrow(outcome);
    const attached = attachToGateway(endpoint, { framework: "f", instance: "i" });
    await expect(attached).rejects.toThrow(outcome);
  }
  const withoutTls = new Api(
    { urls: [url.replace("https", "http")], token: "t" },
    { retryForMs: 50 },
  );
  await expect(withoutTls.status()).rejects.toThrow("use https://");
});

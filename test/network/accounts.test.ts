import { once } from "node:events";
import { connect, createServer } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { MAX_AGENT_TOKENS } from "../../src/actors/master/tokens.ts";
import { accountClaims, accountsConfiguration } from "../../src/services/trust/accounts.ts";
import { newTlsKey } from "../../src/services/trust/agent-keys.ts";
import { newAuthority, nextAuthority, signMachine } from "../../src/services/trust/certificates.ts";

test("the same keys give the same configuration at any time, or NATS would refuse a reload", () => {
  const lines = accountsConfiguration("secret", ["token"]);
  const times = lines.flatMap((line) => /"[\w-]+\.([\w-]+)\./.exec(line)?.[1] ?? []);
  expect(times.map((body) => JSON.parse(Buffer.from(body, "base64url").toString()).iat)).toEqual([
    1, 1, 1, 1,
  ]);
});

test("an account with the most agent tokens fits in a message, during a rotation too", () => {
  const sizeWith = (length: number): number => {
    const tokens = Array.from({ length }, (_, at) => String(at));
    const claims = accountClaims({ first: "a", inUse: "b", trusted: ["b", "a"] }, tokens);
    return Math.max(...claims.map(({ jwt }) => jwt.length));
  };
  // Each token adds the same, and making all their keys would take seconds.
  const size = sizeWith(0) + ((sizeWith(50) - sizeWith(0)) * MAX_AGENT_TOKENS) / 50;
  expect(size).toBeLessThan(1 << 20);
});

test("a ca.pem serves through 8 rotations, and a new one trusts nothing that an old key signed", async () => {
  const authorities = [await newAuthority()];
  while (authorities.length < 10) authorities.push(await nextAuthority(authorities.at(-1)));
  const key = newTlsKey();
  async function isTrusted(signer: number, trusted: number): Promise<boolean> {
    const cert = await signMachine(authorities[signer], "127.0.0.1", key);
    const server = createServer({ key, cert }).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const ca = authorities[trusted].cert;
    const socket = connect({
      host: "127.0.0.1",
      port: server.address().port,
      ca,
      rejectUnauthorized: false,
    });
    await once(socket, "secureConnect");
    socket.destroy();
    return socket.authorized;
  }
  expect([await isTrusted(8, 0), await isTrusted(9, 1), await isTrusted(9, 9)]).toEqual([
    true,
    true,
    true,
  ]);
  expect([await isTrusted(9, 0), await isTrusted(8, 9), await isTrusted(0, 1)]).toEqual([
    false,
    false,
    false,
  ]);
});

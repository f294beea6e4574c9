/** Images between agents, over TLS. */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { checkServerIdentity, connect } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { agentTlsName } from "../../src/host/images/network.ts";
import { PartServer, receiveParts } from "../../src/host/images/transfer.ts";
import { agentCredentials } from "../../src/services/trust/credentials.ts";
import { site, tarOf } from "../images/support.ts";
import { tempDir } from "../support/wait.ts";
import { initIn } from "./support.ts";

async function cluster() {
  const root = tempDir();
  const { dir } = await initIn(join(root, "lab"));
  return (name: string) => agentCredentials(dir, join(root, name), {});
}

test("one agent feeds another, and an outsider gets nothing from either", async () => {
  const [ours, theirs] = [await cluster(), await cluster()];
  const made = site();
  const digest = await made.add(await tarOf(["noise", randomBytes(200_000)]));
  const credentials = [ours("a"), ours("b"), theirs("c")];
  const agents = credentials.map(({ agentId, tls }) => made.agent(agentId, { tls }));
  for (const agent of agents) expect((await agent.run(digest)).exit).toBeUndefined();
  expect(agents[1].sources()).toEqual([credentials[0].agentId]);
  expect(agents[2].sources().at(-1)).toBe("the store");
  expect(agents[2].lines).toContainEqual(
    expect.objectContaining({ problem: expect.stringContaining("certificate") }),
  );
});

test("an agent's certificate passes for no other agent, and for no host", async () => {
  const { agentId, tls } = (await cluster())("a");
  const server = new PartServer(() => expect.unreachable(), tls);
  onTestFinished(() => server.close());
  const endpoint = { host: "127.0.0.1", port: await server.listen("127.0.0.1") };
  const pass = { ticket: server.ticketFor("b", "digest", 1), endpoint };
  const parts = receiveParts(pass, 0, new AbortController().signal, { ca: tls.ca, agent: "other" });
  await expect(parts.next()).rejects.toMatchObject({ code: "ERR_TLS_CERT_ALTNAME_INVALID" });

  const socket = connect({ ...endpoint, ca: tls.ca, servername: agentTlsName(agentId) });
  await once(socket, "secureConnect");
  const certificate = socket.getPeerCertificate();
  socket.destroy();
  for (const host of ["127.0.0.1", "localhost"]) {
    expect(checkServerIdentity(host, certificate)).toBeInstanceOf(Error);
  }
  // Without clientAuth, it opens no route between NATS servers.
  expect(certificate.ext_key_usage).toEqual(["1.3.6.1.5.5.7.3.1"]);
});

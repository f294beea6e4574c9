/** Real machines in network namespaces: one with the master and NATS, and three with agents. */
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Network, PATH } from "../../bench/faults/network.ts";
import { Api } from "../../src/client/api.ts";
import { agentFolder, readCa, readToken } from "../../src/services/state/folder.ts";
import { killLeftovers } from "../../src/services/wiring/leftovers.ts";
import { all } from "../cluster/support.ts";
import { allotBin } from "../support/cluster.ts";
import { natsServerBinary } from "../support/nats-binary.ts";
import { describeWith, tempDir, until } from "../support/wait.ts";

const AGENTS = ["node1", "node2", "node3"];
const LOST_AFTER_S = 6;

/** Each attempt notes the machine's uptime ten times a second. */
const WORK = `while :; do
  read -r now _ </proc/uptime; echo "$ALLOT_ATTEMPT $now $$" >>"$RECORD"; sleep 0.1
done`;

async function startLab() {
  const root = tempDir();
  chmodSync(root, 0o755);
  const network = new Network(["head", ...AGENTS]);
  const [head, ...machines] = network.hosts;
  onTestFinished(async () => {
    // Frozen tasks end only once their cgroups are thawed, which needs their executors gone.
    await until(() => {
      const left = network.hosts.flatMap((host) => host.processes());
      for (const pid of left) process.kill(pid, "SIGKILL");
      for (const name of AGENTS) killLeftovers(agentFolder(join(root, name), name));
      return left.length === 0;
    }, "the machines to stop");
    network.close();
  });
  await network.connected;
  const allot = [process.execPath, allotBin()];
  execFileSync(allot[0], [allot[1], "init", join(root, "lab"), "--host", head.address]);
  const dir = join(root, "lab", head.address);
  const env = { PATH: `${dirname(natsServerBinary())}:${PATH}`, HOME: root, ALLOT_DIR: dir };
  const onHead = (line: string) => head.run([...allot, ...line.split(" ")], env);
  await onHead(`up --agents 0 --agent-lost-after ${LOST_AFTER_S}s`);
  const joinFile = join(root, "join");
  writeFileSync(joinFile, await onHead("token create --agent"), { mode: 0o600 });
  const agents = new Map(
    machines.map((host) => {
      const args = ["agent", "start", "--name", host.name, "--cpus", "4", "--join-file", joinFile];
      const own = { ...env, ALLOT_DIR: join(root, host.name) };
      return [
        host.name,
        { host, child: host.spawn([...allot, ...args], { env: own, stdio: "ignore" }) },
      ];
    }),
  );
  const url = (await head.expose(head.address, 7070)).replace("http:", "https:");
  const api = new Api({ urls: [url], token: readToken(dir), ca: readCa(dir) });
  onTestFinished(() => api.close());
  const guarded = async () => (await onHead("agent list")).match(/ active .* freezes/g)?.length;
  await until(async () => (await guarded()) === AGENTS.length, "every agent to reach its voters");

  async function start(name: string, file: (component: object) => object) {
    const record = join(root, name);
    const { id } = await api.submit(file({ command: WORK, env: { RECORD: record } }), name);
    await until(() => existsSync(record), `${name} to start`);
    const notes = (attempt: number) =>
      readFileSync(record, "utf8")
        .split("\n")
        .map((line) => line.split(" ").map(Number))
        .filter(([number]) => number === attempt);
    const times = (attempt = 1) => notes(attempt).map(([, seconds]) => seconds);
    const task = async () => (await all(api.listTasks(id)))[0];
    await until(async () => (await task()).state === "running", `the news that ${name} runs`);
    return { id, times, task, isGone: () => !existsSync(`/proc/${notes(1)[0][2]}`) };
  }

  const cut = (host) => host.cut(network.hosts.filter((other) => other !== host));
  return { api, head, agents, start, cut };
}

describeWith("on real machines", ["root", "ip", "nft"], () => {
  test("one copy works through an outage, a partition and an agent's death", async () => {
    const { api, head, agents, start, cut } = await startLab();
    const service = await start("service", (web) => ({
      type: "big-data",
      components: { web: { ...web, service: true } },
    }));
    const { agent: first } = await service.task();
    const retried = await start("retried", (job) => ({
      ...job,
      retries: 1,
      prefer: { name: first },
    }));
    expect((await retried.task()).agent).toBe(first);
    const both = [service, retried];
    /** Until the attempts have worked for longer than it takes to lose an agent. */
    const workOn = async (attempt: number, works = both) => {
      const fromS = works[0].times(attempt).at(-1);
      const hasLasted = ({ times }) => times(attempt).at(-1) > fromS + LOST_AFTER_S + 1;
      await until(() => works.every(hasLasted), "the tasks to work on");
    };

    // The master and NATS are gone: a frozen task would wait for them, and so fail this.
    let mend = await cut(head);
    await workOn(1);
    await mend();
    await until(async () => (await api.status()).readyAgents === AGENTS.length, "every agent");
    for (const { task } of both)
      expect(await task()).toMatchObject({ state: "running", attempts: 1 });

    mend = await cut(agents.get(first).host);
    await until(() => both.every(({ times }) => times(2).length > 0), "the replacements");
    await mend();
    await until(() => both.every(({ isGone }) => isGone()), "the first attempts to be killed");
    for (const { times } of both) expect(times(1).at(-1)).toBeLessThan(times(2)[0]);

    const { agent: second } = await service.task();
    const cancelled = await start("cancelled", (job) => ({ ...job, require: { name: second } }));
    agents.get(second).child.kill("SIGKILL");
    await workOn(2);
    expect(await service.task()).toMatchObject({ state: "running", attempts: 2 });
    await api.cancelJob(cancelled.id);
    expect((await api.waitJob(cancelled.id, { timeoutMs: 30_000 })).state).toBe("cancelled");
    expect(cancelled.isGone()).toBe(true);
    expect(service.times(3)).toEqual([]);
  });
});

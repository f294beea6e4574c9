/** All that an admin does to a cluster over the years, by docs/deploying.md, while it works. */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Api } from "../../src/client/api.ts";
import { readCa, readToken } from "../../src/services/state/folder.ts";
import { loginFor } from "../../src/services/trust/accounts.ts";
import { agentCredentials } from "../../src/services/trust/credentials.ts";
import { readIssuedCredentials } from "../../src/services/trust/issued-credentials.ts";
import { tokenIdIn } from "../../src/services/trust/membership.ts";
import { all, isAlive, range } from "../cluster/support.ts";
import { natsServerBinary } from "../support/nats-server.ts";
import { describeWith, until } from "../support/wait.ts";
import { labOf, startLoad } from "./lab.ts";
import { type CopiedKeys, copyKeys, isLetIn, opensRoute } from "./rotating.ts";

const MASTERS = ["head", "m2", "m3", "m4"];
/** One task lasts through each step of the test. */
const ARRAY = 7;

type Lab = Awaited<ReturnType<typeof labOf>>;

const folderOf = (lab: Lab, master: string) => join(lab.root, master, "lib/allot");
const agentFolderOf = (lab: Lab, node: string) =>
  join(lab.root, node, "lib/allot-agent/agents", node);
const portOn = async (lab: Lab, master: string, port: number) =>
  new URL(await lab.host(master).expose("127.0.0.1", port)).port;

describeWith("a lab", ["root", "ip", "nft", "nsenter", "setpriv"], () => {
  test("grows, rotates its keys, replaces its head and revokes an agent, under load", async () => {
    const machines = [...MASTERS, "node1", "node2", "laptop"];
    const lab = await labOf(machines, natsServerBinary({ replicated: true }));
    const [head, m2, node2] = ["head", "m2", "node2"].map((name) => lab.shell(name));
    const ann = lab.shell("laptop", "ann");
    await lab.follow(/^\d\. /);
    await head.type("allot token create --agent > join && scp join node2:");
    await node2.type("export ALLOT_DIR=/var/lib/allot-agent");
    await node2.type("allot agent start --join-file join 2>> agent.log &");

    const ports = await Promise.all(MASTERS.map((name) => portOn(lab, name, 7070)));
    const first = folderOf(lab, "head");
    const urls = ports.map((port) => `https://127.0.0.1:${port}`);
    const api = new Api(
      { urls, token: readToken(first), ca: readCa(first) },
      { retryForMs: 120_000 },
    );
    onTestFinished(() => api.close());

    const cwd = lab.root;
    const noted = (file: string) =>
      existsSync(join(cwd, file))
        ? readFileSync(join(cwd, file), "utf8").trimEnd().split("\n")
        : [];
    const on = (name: string) => ({ cwd, cpus: 0.1, require: { name } });
    const array = await api.submit({
      ...on("node1"),
      array: `0-${ARRAY - 1}%1`,
      command:
        "echo $ALLOT_TASK_INDEX >> array; until [ -e gate-$ALLOT_TASK_INDEX ]; do sleep 0.5; done",
    });
    const service = await api.submit({
      ...on("node1"),
      type: "big-data",
      service: true,
      command: "echo $$ >> service; exec sleep 1000",
    });
    const exposed = await api.submit({
      ...on("node2"),
      command: "echo $$ >> exposed; exec sleep 1000",
    });
    await until(() => ["array", "service", "exposed"].every((name) => noted(name)[0]), "all three");
    const load = startLoad(api, on("node1"));

    const isWhole = async (hosts: string[]) => {
      const { masters, replicas, warnings } = await api.fullStatus();
      expect(masters.map(({ host }) => host)).toEqual(hosts);
      expect(replicas).toHaveLength(3);
      expect(warnings.filter(({ code }) => code !== "disk-filling")).toEqual([]);
      const servers = readIssuedCredentials(agentFolderOf(lab, "node1")).servers;
      return servers.join() === hosts.map((host) => `tls://${host}:4222`).join();
    };
    const worksOn = async (after: string) => {
      const begun = noted("array").length;
      writeFileSync(join(cwd, `gate-${begun - 1}`), "");
      await Promise.all([load.flows(), until(() => noted("array").length > begun, "the array")]);
      expect(noted("service").map(Number).map(isAlive), after).toEqual([true]);
      console.log(`${Math.round(process.uptime())} s: ${after}`);
    };
    await worksOn("start");

    expect(await lab.follow(/^Growing/)).toBe(8);
    await until(() => isWhole(["head", "m2", "m3"]), "three masters");
    await worksOn("growth");
    // Her ALLOT_URL names only the head.
    await ann.type("allot job list");

    const m3 = folderOf(lab, "m3");
    const bus = `tls://127.0.0.1:${await portOn(lab, "m3", 4222)}`;
    const routePort = Number(await portOn(lab, "m3", 6222));
    const opens = async (keys: CopiedKeys) => ({
      bus: await isLetIn(m3, loginFor(keys.bus, "bus", { kind: "owner" }), bus),
      route: await opensRoute(m3, "127.0.0.1", routePort, keys),
    });
    const before = copyKeys(first);
    expect(await opens(before)).toEqual({ bus: true, route: true });
    await head.type("allot rotate ca");
    await m2.type("allot rotate bus");
    expect(await opens(before)).toEqual({ bus: false, route: false });
    await worksOn("rotation");

    await expect(m2.type("allot grow --replace head --host m4")).rejects.toThrow("still runs");
    await lab.powerOff("head");
    await worksOn("the head's death");
    await ann.type("allot run --cwd sandbox --require name=node1 -- true");
    expect(await lab.follow(/^Replacing a master/)).toBe(7);
    await until(() => isWhole(["m4", "m2", "m3"]), "the new machine to catch up");
    expect(await opens(copyKeys(folderOf(lab, "m4")))).toEqual({ bus: true, route: true });

    const joinFile = join(lab.root, "node2/root/join");
    const stolen = agentCredentials(lab.root, agentFolderOf(lab, "node2"), { joinFile });
    const isAgentLetIn = () => isLetIn(m3, stolen.login("bus"), bus);
    expect(await isAgentLetIn()).toBe(true);
    expect(noted("exposed").map(Number).map(isAlive)).toEqual([true]);
    await lab.shell("m4").type(`allot token revoke ${tokenIdIn(joinFile)}`);
    await node2.type("! wait $!");
    const rejoin = node2.type("allot agent start --join-file join");
    await expect(rejoin).rejects.toThrow("refuses the token");
    expect(noted("exposed").map(Number).map(isAlive)).toEqual([false]);
    expect(await api.showJob(exposed.id)).toMatchObject({ state: "pending" });

    // From here on, nothing is stored without the new machine.
    await lab.powerOff("m2");
    await worksOn("a second death");
    await until(async () => !(await isAgentLetIn()), "NATS to refuse the agent");
    await worksOn("revocation");

    const { acknowledged, states } = await load.stop();
    expect(new Set(states)).toEqual(new Set(["succeeded"]));
    expect(noted("ran").sort()).toEqual(acknowledged.sort());
    writeFileSync(join(cwd, `gate-${ARRAY - 1}`), "");
    expect((await api.waitJob(array.id)).state).toBe("succeeded");
    expect(noted("array").map(Number)).toEqual(range(ARRAY));
    expect(await all(api.listTasks(service.id))).toMatchObject([{ attempts: 1, state: "running" }]);
  }, 400_000);
});

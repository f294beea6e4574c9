/** docs/deploying.md, command by command, and the restarts of docs/operating.md. */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Api } from "../../src/client/api.ts";
import { readCa, readToken } from "../../src/services/state/folder.ts";
import { all } from "../cluster/support.ts";
import { natsServerBinary } from "../support/nats-server.ts";
import { describeWith, until } from "../support/wait.ts";
import { labOf, startLoad } from "./lab.ts";

const MASTERS = ["m1", "m2", "m3"];

describeWith("a lab", ["root", "ip", "nft", "nsenter", "setpriv"], () => {
  test("a head, a machine that joins it, and a user elsewhere", async () => {
    const lab = await labOf(["head", "node1", "laptop"], natsServerBinary());
    expect(await lab.follow(/^\d\. /)).toBe(13);
    const ann = lab.shell("laptop", "ann");
    await expect(ann.type("allot token list")).rejects.toThrow("exit 3");
    // Her job finds the head, and trusts it, by what the machine got as it joined.
    await ann.type("allot run --cwd sandbox -- env -u HOME allot status");

    // A joined machine has no cluster of its own, but can be stopped like one.
    await lab.shell("node1").type("allot down && wait");
    expect(lab.host("node1").processes()).toHaveLength(1);
  });

  test("three masters, whose every service is then restarted under load", async () => {
    const lab = await labOf([...MASTERS, "node1"], natsServerBinary({ replicated: true }));
    expect(await lab.follow(/^Three masters/)).toBe(15);
    const dir = join(lab.root, "m1/lib/allot");
    const exposed = await Promise.all(MASTERS.map((m) => lab.host(m).expose("127.0.0.1", 7070)));
    const urls = exposed.map((url) => url.replace("http:", "https:"));
    const api = new Api({ urls, token: readToken(dir), ca: readCa(dir) });
    onTestFinished(() => api.close());
    const cwd = lab.root;
    const noted = (file: string) => readFileSync(join(cwd, file), "utf8").trimEnd().split("\n");

    const long = (name: string) => ({
      command: `echo $$ >> ${name}; until [ -e gate ]; do sleep 0.5; done`,
      cwd,
      cpus: 0.1,
    });
    const batch = await api.submit(long("batch"));
    const app = await api.submit({ type: "big-data", ...long("app") });
    await until(() => ["batch", "app"].every((name) => existsSync(join(cwd, name))), "both tasks");

    const load = startLoad(api, { cwd });
    const restarted: string[] = [];
    for (const name of [...MASTERS, "node1"]) {
      const shell = lab.shell(name);
      for (const [line, pid] of [...shell.jobs]) {
        const log = join(lab.root, name, "root", /2>> (\S+)/.exec(line)[1]);
        const starts = () => readFileSync(log, "utf8").split(/"started"|Server is ready/).length;
        const before = starts();
        // nats-server's exit code after a signal depends on its version.
        await shell.type(`kill ${pid}; wait ${pid} ${line.includes("nats") ? "|| true" : ""}`);
        await shell.type(line);
        await until(() => starts() > before, `${line} on ${name}`);
        await load.flows();
        restarted.push(line);
      }
    }
    expect(restarted).toHaveLength(10);

    const { acknowledged, states } = await load.stop();
    expect(new Set(states)).toEqual(new Set(["succeeded"]));
    expect(noted("ran").sort()).toEqual(acknowledged.sort());
    writeFileSync(join(cwd, "gate"), "");
    for (const { id } of [batch, app]) {
      expect((await api.waitJob(id)).state).toBe("succeeded");
      expect(await all(api.listTasks(id))).toMatchObject([{ attempts: 1, preemptions: 0 }]);
    }
    expect([noted("batch").length, noted("app").length]).toEqual([1, 1]);

    // A removed agent exits 0, or its supervisor would bring it back.
    await until(() => api.removeAgent("node1"), "the agent to be idle");
    await lab.shell("node1").type("wait $!");
  }, 300_000);
});

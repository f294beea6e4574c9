/** examples/shop as it is shipped: real PostgreSQL on a volume, behind real Traefik. */

import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { read, save } from "../cli/support.ts";
import { clusterForTest, ROOT } from "../support/cluster.ts";
import { backupHas, filesWith } from "../support/search.ts";
import { describeAsRoot, until } from "../support/wait.ts";
import { startTraefik } from "./traefik.ts";

describeAsRoot("the shop", "PostgreSQL runs as another user", () => {
  test("keeps its rows through a crash, an update, and down and up, and its password in no file", {
    timeout: 300_000,
  }, async () => {
    const cluster = await clusterForTest({ agents: 2, flags: ["--host", "127.0.0.1"] });
    const traefik = await startTraefik(cluster);
    onTestFinished(traefik.stop);
    cpSync(join(ROOT, "examples/shop"), cluster.cwd, { recursive: true });
    const token = await cluster.ok(["token", "create", "--user", "daemon"]);
    const env = () => ({ ALLOT_URL: cluster.url, ALLOT_TOKEN: token });
    const allot = (...args: string[]) => cluster.ok(args, { env: env() });
    const password = randomBytes(12).toString("hex");
    await cluster.ok(["secret", "set", "shop-db-password"], { env: env(), input: password });
    const job = await allot("submit", "shop.yaml");

    const orders = () =>
      until(
        async () => {
          const { status, body } = await traefik.ask("shop.example.org", "/orders");
          return status === 200 && { items: body.split("\n").filter(Boolean) };
        },
        "the shop to answer",
        120_000,
      );
    const database = (attempts: number) =>
      until(async () => {
        const tasks = await cluster.json(["task", "list", job]);
        const db = tasks.find(({ component }) => component === "db");
        return db.attempts === attempts && db.state === "running" && db.reason === null && db;
      }, `start ${attempts} of the database`);
    const items: string[] = [];
    async function keepsAllAndAdds(item: string): Promise<void> {
      expect(await orders()).toEqual({ items });
      const path = `/orders?${new URLSearchParams({ item })}`;
      // Each replica learns of the database by itself. One that says 503 has not reached it.
      await until(
        async () => (await traefik.ask("shop.example.org", path, "POST")).status === 201,
        "an order",
      );
      items.push(item);
    }
    await keepsAllAndAdds("it's the first");

    const url = `postgres://shop@${(await database(1)).addresses.sql}/postgres`;
    const stranger = spawnSync("psql", ["-c", "select 1", url], {
      env: { ...cluster.env, PGPASSWORD: "guess" },
    });
    expect(`${stranger.stderr}`).toContain("password authentication failed");

    const pid = await allot(
      "exec",
      job,
      "--component",
      "db",
      "--",
      "sh",
      "-c",
      'head -1 "$ALLOT_VOLUME_PGDATA/data/postmaster.pid"',
    );
    process.kill(Number(pid), "SIGKILL");
    await database(2);
    await keepsAllAndAdds("after a crash");

    const updated = read(cluster, "shop.yaml").replace(
      "MAX_CONNECTIONS: 100 }",
      "MAX_CONNECTIONS: 50 }\n    update: { stableFor: 1s }",
    );
    await allot("job", "update", job, save(cluster, "shop.yaml", updated), "--wait");
    await database(3);
    await keepsAllAndAdds("after an update");

    await cluster.ok(["down"]);
    await cluster.ok(["up"]);
    await database(4);
    await keepsAllAndAdds("after down and up");
    expect((await orders()).items).toHaveLength(4);

    await cluster.ok(["backup", "backup"]);
    expect(filesWith(cluster.dir, "after down and up")).not.toEqual([]);
    expect(filesWith(cluster.dir, password)).toEqual([]);
    expect(backupHas(join(cluster.cwd, "backup"), password)).toBe(false);
  });
});

import { statSync, truncateSync } from "node:fs";
import { expect, test } from "vitest";
import { folderForTest } from "../support/cluster.ts";
import { fill, smallDisk } from "../support/disks.ts";
import { describeAsRoot, until } from "../support/wait.ts";

describeAsRoot("a cluster on a small disk", "it mounts a small tmpfs", () => {
  test.each([
    ["embedded", ["--embedded"]],
    ["over NATS", []],
  ])(
    "%s outlives `yes`, and is still in hand when something else fills it",
    async (_, flags) => {
      const disk = smallDisk(256);
      const cluster = folderForTest();
      cluster.useFolder(`${disk}/state`);
      const reserve = `${cluster.dir}/reserve`;
      await cluster.ok(["up", "--cpus", "2", ...flags]);
      await until(() => statSync(reserve).size === 64 << 20, "the reserve");
      const { id: token } = await cluster.json(["token", "create", "--user", "nobody"]);
      const sleeper = await cluster.ok(["submit", "--", "sleep", "600"]);

      const hog = await cluster.ok(["submit", "--", "yes"]);
      await cluster.run(["wait", hog]);
      expect(await cluster.json(["task", "list", hog])).toMatchObject([{ reason: "out-of-disk" }]);
      const logs = await cluster.run(["logs", hog]);
      expect(logs.stdout).toBe("y\n".repeat(2 ** 19));
      expect(logs.stderr).toMatch(
        /the first .* of the stdout of main\[0\] is missing: .* make room/,
      );
      expect(await cluster.ok(["run", "--", "echo", "still"])).toBe("still");

      // As if journals had used up their half.
      truncateSync(reserve, 32 << 20);
      fill(disk);
      const script = `#!/bin/sh\n#${"x".repeat(600_000)}`;
      const refused = await fetch(`${cluster.url}/v1/jobs`, {
        method: "POST",
        headers: { authorization: `Bearer ${cluster.token}`, "content-type": "application/json" },
        body: JSON.stringify({ script }),
      });
      expect(refused.status).toBe(429);
      await cluster.ok(["token", "revoke", token]);
      fill(disk);
      await cluster.ok(["cancel", sleeper]);
      const isSleeping = () =>
        cluster.survivors().some(({ command }) => command.startsWith("sleep"));
      await until(() => !isSleeping(), "the cancelled task to end");
      await cluster.ok(["down"]);
      fill(disk);
      await cluster.ok(["up"]);
      expect((await cluster.json(["job", "show", sleeper])).state).toBe("cancelled");
    },
    180_000,
  );
});

import { spawn } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv } from "ajv";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { ROOT, startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";
import { save, shell } from "./support.ts";

let cluster: TestCluster;
beforeAll(async () => {
  cluster = await startTestCluster({ bus: "embedded", cpus: 1 });
  await cluster.ok(["submit", "--role", "a$(id)", "--", "true"]);
  await cluster.ok(["role", "set", "astro", "--weight", "2"]);
  save(cluster, "pipeline.yaml");
  shell(cluster, "true");
});
afterAll(() => cluster?.close());

const TABS = [
  ["allot canc\t", "allot cancel"],
  ["allot job list --sta\tpe\t", "allot job list --state pending"],
  ["allot run --on-preempt=ch\t", "allot run --on-preempt=checkpoint"],
  ["allot agent drain \t", "allot agent drain agent-1"],
  ["allot why l\t", "allot why last"],
  ["allot submit --env A=b --role a\t", "allot submit --env A=b --role astro"],
  ["allot job scale last m\t", "allot job scale last main"],
  ["allot up --policy f\t", "allot up --policy fcfs"],
  ["allot help job ret\t", "allot help job retry"],
  ["allot submit pipe\t", "allot submit pipeline.yaml"],
];

for (const [name, start, setUp] of [
  ["bash", "bash --norc", "true"],
  ["zsh", "zsh -f", "bindkey -e; setopt interactive_comments; autoload compinit; compinit -uD"],
]) {
  describeWith(name, [name, "script"], () => {
    test("Tab completes commands, flags, values, names and files", async () => {
      const env = { ...cluster.env, PATH: `${cluster.root}:${cluster.env.PATH}`, TERM: "xterm" };
      const child = spawn("script", ["-qc", start, "/dev/null"], { cwd: cluster.cwd, env });
      let screen = "";
      child.stdout.on("data", (data) => (screen += data));
      try {
        child.stdin.write(`${setUp}; source <(allot completion ${name}); echo read''y\n`);
        await until(() => screen.includes("ready"), "the shell");
        // Ctrl-A and Ctrl-E put the completed line inside an echo.
        for (const [keys] of TABS) child.stdin.write(`${keys}\x01echo GOT'':\x05\n`);
        const lines = () => [...screen.matchAll(/GOT:(.*?)\r/g)].map(([, line]) => line);
        await until(() => lines().length === TABS.length, "every line");
        expect(lines()).toEqual(TABS.map(([, line]) => line));
      } finally {
        child.kill("SIGKILL");
      }
    });
  });
}

test("tokens complete by id, and take roles as they are listed", async () => {
  const { id, roles } = await cluster.json(["token", "create", "--user", "ann", "--role", "a,b"]);
  expect(roles).toEqual(["a", "b"]);
  expect(await cluster.ok(["__complete", "--", "token", "revoke", id.slice(0, 6)])).toBe(
    `${id}\tann`,
  );
  expect((await cluster.run(["audit", "--user", "bob"])).stderr).toContain('no entry is of "bob"');
});

test("the schema accepts the manual's job files, and refuses what allot would", async () => {
  const isValid = new Ajv({ allowUnionTypes: true }).compile(
    JSON.parse(await cluster.ok(["schema"])),
  );
  const pages = readdirSync(join(ROOT, "docs")).filter((page) => page.endsWith(".md"));
  const jobs = pages
    .flatMap((page) => [
      ...readFileSync(join(ROOT, "docs", page), "utf8").matchAll(/^```yaml\n(.*?)^```/gms),
    ])
    .map(([, block]) => parse(block))
    .filter((file) => file.components ?? file.command);
  expect(jobs.length).toBeGreaterThan(1);
  for (const job of jobs) expect(isValid(job) || isValid.errors).toBe(true);
  for (const bad of [
    { comand: "x" },
    { cpus: 0 },
    { mem: 512 },
    { components: { a: { name: "x" } } },
  ]) {
    expect(isValid({ command: "true", ...bad })).toBe(false);
  }
});

test("a JSON job file may name its schema", async () => {
  const job = { $schema: "./job.schema.json", command: ["echo", "named"] };
  expect(await cluster.ok(["run", save(cluster, "job.json", JSON.stringify(job))])).toBe("named");
});

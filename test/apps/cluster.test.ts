import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { read, save, shell } from "../cli/support.ts";
import { clusterForTest, ROOT } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";

const manual = readFileSync(join(ROOT, "docs/applications.md"), "utf8");
const block = (language) => new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, "ms").exec(manual)[1];

function saveShop(cluster) {
  save(cluster, "shop.yaml", block("yaml"));
  // Whatever this machine's name resolves to, the tiers talk over loopback.
  save(
    cluster,
    "tier.mjs",
    block("js").replace("{address}", '{address.replace(/.*:/, "127.0.0.1:")}'),
  );
}

async function api(cluster, path) {
  const headers = { authorization: `Bearer ${cluster.token}` };
  return (await fetch(`${cluster.url}/v1/jobs/${path}`, { headers })).json();
}

async function page(cluster, job) {
  const { tasks } = await api(cluster, `${job}/tasks?component=web`);
  return (await fetch(`http://127.0.0.1:${tasks[0].addresses.http.split(":").at(-1)}`)).text();
}

test("the manual's shop serves, scales, outlives its scheduler and a task, and rolls", async () => {
  const cluster = await clusterForTest({ agents: 2, cpus: 4 });
  saveShop(cluster);
  const [plan, submit, list, scale, update, cancel] = block("sh").trim().split("\n");
  const run = (line) => {
    const { code, stdout, stderr } = shell(cluster, line);
    expect(code, `${line}\n${stderr}`).toBe(0);
    return stdout;
  };
  const serves = (text) => until(async () => (await page(cluster, 1)) === text, text);
  expect(new Set(run(plan).match(/agent-\d/g)).size).toBe(1);
  save(cluster, "spread.yaml", /^# spread.yaml.*?(?=```)/ms.exec(manual)[0]);
  expect(new Set(run("allot plan spread.yaml").match(/agent-\d/g)).size).toBe(2);
  run(submit);
  await serves("web(app(db()))");
  expect(run(list).match(/:\d{5}\b/g)).toHaveLength(3);
  run(scale);
  await serves("web(app(db()),app(db()))");

  const { processes } = await cluster.json(["status"]);

  const isDb = ({ pid, command }) =>
    command.startsWith("node tier.mjs") &&
    readFileSync(`/proc/${pid}/environ`, "utf8").includes("ALLOT_COMPONENT=db");
  const db = async () => (await api(cluster, "1/tasks?component=db")).tasks[0];
  const { addresses } = await db();
  process.kill(processes.find(({ name }) => name === "batch").pid, "SIGKILL");
  process.kill(cluster.survivors().find(isDb).pid, "SIGKILL");
  await cluster.ok(["up"]);
  await until(async () => (await db()).attempts === 2 && (await db()).reason === null, "a new db");
  expect((await db()).addresses).toEqual(addresses);
  await serves("web(app(db()),app(db()))");

  const changed =
    "app: { update: { withdrawFor: 0 }, command: echo new; ALLOT_COMPONENT=app2 node tier.mjs";
  save(cluster, "shop.yaml", read(cluster, "shop.yaml").replace(/app: \{[^,]*/, changed));
  run(update);
  await serves("web(app2(db()))");
  run(cancel);
  expect((await api(cluster, "1?wait=60s")).state).toBe("cancelled");
  expect(await cluster.ok(["logs", "1", "--component", "app"])).toContain("new");
});

describeWith("auto", ["ss"], () => {
  test("finds a real chain's calls, and packs its next run", async () => {
    const cluster = await clusterForTest({ bus: "embedded", agents: 3, cpus: 4 });
    saveShop(cluster);
    save(cluster, "shop.yaml", block("yaml").replace("transactional", "auto"));
    await cluster.ok(["submit", "shop.yaml"]);
    const { calls, type } = await until(async () => {
      await page(cluster, 1);
      const { inferred } = await api(cluster, "1");
      return inferred.calls.length === 3 && inferred;
    }, "three calls");
    expect([type, ...calls.map(({ from, to }) => `${from}>${to}`)]).toEqual([
      "transactional",
      ...["(outside)>web", "app>db", "web>app"],
    ]);
    const agents = (tasks) => new Set(tasks.map(({ agent }) => agent)).size;
    expect(agents((await api(cluster, "1/tasks")).tasks)).toBe(3);
    expect(agents((await cluster.json(["plan", "shop.yaml"])).placements)).toBe(1);
  });
});

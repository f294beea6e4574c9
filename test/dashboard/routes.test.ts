import { expect, test } from "vitest";
import { jobView, stage } from "../gateway/stage.ts";

async function reader(handlers) {
  const { http, sent } = await stage(handlers);
  const read = async (path: string) =>
    (await http("GET", `/v1/dashboard/${path}`, { token: "bob-token" })).json();
  return { read, sent };
}

test("viewers share one listing of the agents, which is grouped in the order that people count", async () => {
  const agents = [...Array(1200).keys()]
    .map((n) => ({
      name: `node-${n}`,
      state: "active",
      total: { cpus: 4 },
      used: { cpus: n % 5 },
      attributes: { serial: `${n}`, ...(n > 0 && { rack: n % 2 ? "r10" : "r9" }) },
    }))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  const { read, sent } = await reader({
    listAgents: ({ after = "", limit }) =>
      agents.filter(({ name }) => name > after).slice(0, limit),
  });
  const [map, named] = await Promise.all([read("agents?by=rack"), read("agents?name=NODE-119")]);
  expect(sent("listAgents").filter(({ after }) => !after)).toHaveLength(1);
  expect(map.attributes).toEqual(["rack"]);
  expect(map.groups.map(({ name, agents }) => [name, agents.length])).toEqual([
    ["r9", 599],
    ["r10", 600],
    [null, 1],
  ]);
  expect(map.groups[0].agents.slice(0, 2)).toEqual([
    ["node-2", "active", 2, 4],
    ["node-4", "active", 4, 4],
  ]);
  expect(named.groups[0].agents).toHaveLength(11);
});

test("a search goes on through short pages, hides others' commands, and gives up in the end", async () => {
  const { read, sent } = await reader({
    searchJobs: ({ before = "1000", text }) => ({
      jobs: text === "rare" && Number(before) % 4 === 0 ? [jobView({ id: before })] : [],
      cursor: `${before - 1}`,
    }),
  });
  const { jobs, cursor } = await read("jobs?text=rare&limit=2");
  expect(jobs.map(({ id, components }) => [id, components[0].command])).toEqual([
    ["1000", []],
    ["996", []],
  ]);
  expect(cursor).toBe("995");
  expect(await read("jobs?text=none")).toEqual({ jobs: [], cursor: "950" });
  expect(sent("searchJobs")).toHaveLength(55);
});

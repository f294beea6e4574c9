/** Whether `type: auto` finds the type and call graph of applications made of real programs. */
import { setTimeout as sleep } from "node:timers/promises";
import { barChart } from "../src/simulator/charts.ts";
import { needPrograms, until } from "./placement/network.ts";
import { SPECIMENS, type Specimen } from "./placement/programs.ts";
import { type Testbed, withTestbed } from "./placement/testbed.ts";
import { type Experiment, wholeFlag } from "./support/experiment.ts";
import { figure, tableOf } from "./support/table.ts";

interface Finding {
  readonly name: string;
  readonly type: string | null;
  readonly calls: string[];
  readonly bytesPerExchange: number;
  readonly evidence: string;
  /** Both the type and the graph are as expected. */
  readonly isRight: boolean;
}

async function examine(testbed: Testbed, specimen: Specimen, seconds: number): Promise<Finding> {
  const env = { SCRATCH: testbed.dir };
  const components = Object.fromEntries(
    Object.entries(specimen.components).map(([name, component]) => [name, { ...component, env }]),
  );
  const id = await testbed.submit({ type: "auto", components });
  await until(`a verdict on ${specimen.name}`, async () => (await testbed.job(id)).inferred?.type);
  // Noise gets time to mislead it.
  await sleep(1000 * seconds);
  const { type = null, calls: found = [], evidence = "" } = (await testbed.job(id)).inferred ?? {};
  const stopped = (await testbed.tasks(id)).find(({ state }) => state !== "running");
  if (stopped) throw new Error(`${specimen.name}: ${stopped.component} is ${stopped.state}`);
  await testbed.finish(id);
  const calls = found.map(({ from, to }) => `${from}>${to}`);
  const sum = (key: "bytes" | "exchanges"): number => found.reduce((n, call) => n + call[key], 0);
  const bytesPerExchange = sum("bytes") / sum("exchanges");
  const isRight = type === specimen.type && `${calls}` === `${specimen.calls}`;
  return { name: specimen.name, type, calls, bytesPerExchange, evidence, isRight };
}

export const auto: Experiment<{ readonly seconds: number }, Finding[]> = {
  name: "auto",
  about: "what type: auto makes of nginx, Redis, PostgreSQL and iperf3 (needs root)",
  flags: [wholeFlag("--seconds <n>", "to watch each application after its first verdict", 10)],
  run({ seconds }) {
    needPrograms({
      ...{ nginx: "nginx-light", curl: "curl", iperf3: "iperf3" },
      ...{ "redis-server": "redis-server", pgbench: "postgresql" },
    });
    return withTestbed(undefined, async (testbed) => {
      const findings: Finding[] = [];
      for (const specimen of SPECIMENS) findings.push(await examine(testbed, specimen, seconds));
      return findings;
    });
  },
  tables: (findings) => [
    tableOf(findings, {
      Application: ({ name }) => name,
      Inferred: ({ type }) => type ?? "none",
      Calls: ({ calls }) => calls.join(", ").replaceAll(">", " → "),
      "Bytes an exchange": ({ bytesPerExchange }) => figure(bytesPerExchange),
      Right: ({ isRight }) => (isRight ? "yes" : "no"),
    }),
  ],
  plot: (findings) =>
    barChart({
      title: "The size of an exchange: bulk starts at 16",
      xLabel: "Application, by its row in the table",
      yLabel: "log2 of bytes",
      categories: findings.map((_, row) => `${row + 1}`),
      bars: [{ name: "measured", values: findings.map((one) => Math.log2(one.bytesPerExchange)) }],
    }),
};

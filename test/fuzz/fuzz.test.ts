import { expect, test } from "vitest";
import { seed } from "../support/wait.ts";
import { TARGETS as BROKEN } from "./broken.ts";
import { fuzz } from "./harness.ts";
import { inputsOf } from "./inputs.ts";
import { TARGETS } from "./targets.ts";

const moduleOf = (file) => new URL(file, import.meta.url).href;

test("every parser answers or refuses, in a quick run", async () => {
  const [names, inputs] = [Object.keys(TARGETS), 500];
  const results = await fuzz({
    module: moduleOf("targets.ts"),
    names,
    seed: seed(),
    inputs,
    processes: 2,
  });
  const found = results.flatMap(({ name, findings }) =>
    findings.map(({ kind, index, message }) => `${name}, input ${index}, ${kind}: ${message}`),
  );
  expect(found).toEqual([]);
  for (const { name, accepted, refused } of results) {
    expect(accepted + refused, name).toBe(inputs);
    // Inputs that are all refused at the first byte would prove little.
    expect(accepted, name).toBeGreaterThan(TARGETS[name].samples.length);
  }
});

test("the harness catches a parser that throws, loops, stalls or dies, and names the input", async () => {
  const options = { module: moduleOf("broken.ts"), names: Object.keys(BROKEN), seed: seed() };
  const inputAt = inputsOf(BROKEN.sound, options.seed);
  let index = 0;
  while (!inputAt(index).includes("==")) index++;
  const results = await fuzz({ ...options, inputs: index + 1, hangMs: 100 });
  const found = (kind) => [{ kind, index, input: inputAt(index) }];
  expect(Object.fromEntries(results.map((it) => [it.name, it.findings]))).toMatchObject({
    sound: [],
    throws: found("crash"),
    backtracks: found("hang"),
    sleeps: found("hang"),
    dies: found("crash"),
  });
});

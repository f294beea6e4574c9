import { expect, test } from "vitest";
import { fingerprint, Pool } from "./graph.ts";

function ring(label: string) {
  const node = { label, owners: new Map() };
  node.owners.set(node, new Set([node]));
  return node;
}

test("a graph with cycles and objects for keys has the fingerprint of its clone", () => {
  expect(fingerprint(structuredClone(ring("a")))).toBe(fingerprint(ring("a")));
  expect(fingerprint(ring("b"))).not.toBe(fingerprint(ring("a")));
});

test("it matters which of two like nodes is referred to", () => {
  const [a, b] = [ring("same"), ring("same")];
  expect(fingerprint([a, b, a])).not.toBe(fingerprint([a, b, b]));
});

test("it does not matter whether equal plain values are shared, or how keys are ordered", () => {
  const shared = { cpus: 1, mem: 2 };
  expect(fingerprint([shared, shared])).toBe(fingerprint([shared, { mem: 2, cpus: 1 }]));
});

test("values that JSON would confuse are told apart", () => {
  const values = [
    null,
    Infinity,
    -Infinity,
    "null",
    1,
    "1",
    [],
    {},
    new Set([1, 2]),
    new Set([2, 1]),
  ];
  const more = [new Uint8Array([1]), new Uint8Array([2]), ["a,b"], ["a", "b"]];
  const all = [...values, ...more];
  expect(new Set(all.map((value) => fingerprint({ value }))).size).toBe(all.length);
});

test("a pool keeps equal values once", () => {
  const pool = new Pool();
  expect(pool.of({ inner: pool.of([1]) })).toBe(pool.of({ inner: pool.of([1]) }));
  expect(pool.of({ inner: pool.of([1]) })).not.toBe(pool.of({ inner: pool.of([2]) }));
});

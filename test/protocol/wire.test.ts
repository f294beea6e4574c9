/** Holds the wire to what the first release can read. See "Changing the protocol" in the docs. */
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import * as z from "zod";
import { adapt } from "../../src/protocol/adapt.ts";
import { extra, needs, reaches } from "../../src/protocol/capabilities.ts";
import { listWire, wireSchemas } from "./wire.ts";

const RELEASED = readFileSync(new URL("first-release.txt", import.meta.url), "utf8")
  .trim()
  .split("\n");

/** The mechanism itself, which the first release passes over to no harm. Add nothing here. */
const MECHANISM = /^frame\.(hello|welcome)\.can\b|^frame\.request\.newer\b|^\w+\.problem\./;

/** Sent only to addresses on which the first release does not listen, or in answer to such. */
const UNHEARD = /^frame\.(checkIn|permit|givenUp|poll|vote)\./;

/** What the first release sends and is now refused, with no harm to a rolling upgrade. */
const RETIRED = [
  // Its apps framework, whose applications the batch framework takes over.
  /^frame\.request\.request\.(watchApps|reportApp)\./,
];

const schemas = await wireSchemas();

function faultsOf(wire) {
  const released = new Set(RELEASED);
  const paths = new Set(RELEASED.map((line) => line.split(/:| = /)[0]));
  return listWire(wire).flatMap(({ line, marks }) => {
    if (released.has(line) || MECHANISM.test(line) || UNHEARD.test(line)) return [];
    if (marks.length === 0) return `${line} is new: mark it with needs() or extra()`;
    if (/^frame\.(?!request\.request\.)/.test(line)) return `${line}: a frame cannot change`;
    const peer = { toAgent: "agent", toExecutor: "executor" }[line.split(".")[0]];
    const needed = marks.flatMap((mark) =>
      mark.isExtra || !mark.capability ? [] : mark.capability,
    );
    if (peer && !needed.every((name) => reaches(name, peer))) {
      return `${line} reaches the ${peer}, so the upTo of ${needed} must too`;
    }
    const path = line.split(/:| = /)[0];
    const steps = path.split(".");
    const isOld = (count) =>
      [...paths].some((old) => `${old}.`.startsWith(`${steps.slice(0, count).join(".")}.`));
    const first = steps.findIndex((_, at) => !isOld(at + 1));
    const isMessage = first === (steps[0] === "frame" ? 3 : 1);
    const isRequired = first >= 0 && !isMessage && !/\?|^\d/.test(steps[first]);
    return isRequired ? `${line} must be optional, as older peers leave it out` : [];
  });
}

test("all that the wire has gained says how an older peer is kept from it", () => {
  expect(faultsOf(schemas)).toEqual([]);
});

test("all that the first release sends can still be read", () => {
  const wire = listWire(schemas);
  const lines = new Set(wire.map(({ line }) => line));
  const widened = wire.filter(({ marks }) => marks.some(({ isPartial }) => isPartial));
  const gone = RELEASED.filter(
    (line) =>
      !lines.has(line) &&
      !RETIRED.some((pattern) => pattern.test(line)) &&
      !widened.some((other) => other.line.split(":")[0] === line.split(":")[0]),
  );
  expect(gone).toEqual([]);
});

const message = (type, shape) => z.object({ type: z.literal(type), ...shape });
const text = z.string();

test.each([
  ["an unmarked field", message("recall", { force: text.optional() }), /force.* is new/],
  ["an unmarked message", message("step", {}), /step.* is new/],
  ["a new value", message("preempt", { way: z.enum(["requeue", "move"]) }), /= move is new/],
  ["a changed type", message("recall", { slot: z.int() }), /slot: integer is new/],
  ["a required field", message("recall", { force: needs("capabilities", text) }), /optional/],
])("the check catches %s", (_, added, fault) => {
  const toExecutor = z.discriminatedUnion("type", [added]);
  expect(faultsOf({ toExecutor })).toEqual([expect.stringMatching(fault)]);
});

test("marks pass the check, and decide what an older peer gets", () => {
  const way = needs("capabilities", z.enum(["requeue", "move"]), (way) => way === "move");
  const notes = z.array(z.object({ hint: extra("capabilities", text.optional()), text }));
  const toExecutor = z.discriminatedUnion("type", [
    message("preempt", { way }),
    needs("capabilities", message("step", { slot: text })),
    extra("capabilities", message("notes", { notes })),
  ]);
  expect(faultsOf({ toExecutor })).toEqual([]);
  const missing = (value, has = []) => adapt(toExecutor, value, has).missing;
  expect(missing({ type: "preempt", way: "requeue" })).toEqual([]);
  expect(missing({ type: "preempt", way: "move" })).toEqual(["capabilities"]);
  expect(missing({ type: "step", slot: "s" })).toEqual(["capabilities"]);
  expect(missing({ type: "step", slot: "s" }, ["capabilities"])).toEqual([]);
  expect(adapt(toExecutor, { type: "notes", notes: [] }, []).value).toBeUndefined();
  const sent = [{ hint: "h", text: "t" }];
  expect(adapt(notes, sent, [])).toEqual({ value: [{ text: "t" }], missing: [] });
  expect(adapt(notes, sent, ["capabilities"]).value).toBe(sent);
});

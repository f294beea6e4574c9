/** The parts of the page that need no browser. */
import { expect, test } from "vitest";
import { toCsv } from "../../web/lib/csv.ts";
import { LogBuffer, MAX_LINE_CHARS, MAX_TASKS, shownText } from "../../web/lib/log-buffer.ts";

test.each([
  ["ann", '"ann"'],
  ['zoë, "z"', '"zoë, ""z"""'],
  ["=1+1", `"'=1+1"`],
  ["+a", `"'+a"`],
  ["-a", `"'-a"`],
  ["@a", `"'@a"`],
  ["\t=a", `"'\t'=a"`],
  ["a;=b", `"a;'=b"`],
  ["1e5", `"'1e5"`],
  ["true", `"'true"`],
  ["sept2", `"'sept2"`],
  ["mark", '"mark"'],
])("in a saved table, %j stays text", (name, cell) => {
  expect(toCsv([[name, -1.5, null]])).toBe(`\uFEFF${cell},-1.5,\r\n`);
});

function write(buffer: LogBuffer, index: number, text: string, offset = 0) {
  const bytes = new TextEncoder().encode(text);
  const origin = { component: "main", index, attempt: 1, stream: "stdout" };
  buffer.take({ type: "output", ...origin, log: `${index}`, offset, length: bytes.length }, bytes);
}

test("output is marked where it starts late, has a hole, or has a line that is too long", () => {
  const buffer = new LogBuffer();
  write(buffer, 0, "", 100);
  write(buffer, 0, "late\nhal", 100);
  write(buffer, 0, "after\n", 500);
  write(buffer, 1, "x".repeat(MAX_LINE_CHARS + 1));
  write(buffer, 1, "\n", MAX_LINE_CHARS + 1);
  write(buffer, 2, `${"1%\r".repeat(MAX_LINE_CHARS)}done\n`);
  const seen = buffer.lines().map((it) => [shownText(it).slice(0, 5), it.leftOut, !!it.isCut]);
  expect(seen).toEqual([
    ["late", Infinity, false],
    ["hal", 0, false],
    ["after", Infinity, false],
    ["xxxxx", 0, true],
    ["done", 0, false],
  ]);
});

test("while it follows, the tasks that wrote longest ago make room, and that is noted", () => {
  const buffer = new LogBuffer();
  buffer.take({ type: "mark", caughtUp: true, finished: [] }, new Uint8Array());
  for (let index = 0; index < MAX_TASKS; index++) write(buffer, index, "a\n");
  write(buffer, 0, "b\n", 2);
  expect(buffer.hasDroppedTasks).toBe(false);
  write(buffer, MAX_TASKS, "a\n");
  const kept = new Set(buffer.lines().map(({ origin }) => origin.index));
  expect([kept.size, kept.has(0), kept.has(1)]).toEqual([MAX_TASKS, true, false]);
  expect(buffer).toMatchObject({ hasDroppedTasks: true, isFull: false });
});

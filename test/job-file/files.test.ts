import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { readEachLine } from "../../src/job-file/each-line.ts";
import { MAX_JOB_BYTES, parseJob } from "../../src/job-file/job.ts";
import { readJobFile } from "../../src/job-file/read.ts";

const folder = mkdtempSync(join(tmpdir(), "allot-files-"));
afterAll(() => rmSync(folder, { recursive: true }));

function save(content: string | Buffer): string {
  const path = join(folder, "file");
  writeFileSync(path, content);
  return path;
}

async function read(content: string | Buffer) {
  const source = await readJobFile(save(content));
  try {
    return parseJob(source.value);
  } catch (error) {
    throw new Error(`${source.placeOf(error.path)}: ${error.message}`);
  }
}

const WAYS_TO_SAVE = Object.entries({
  plainly: (text) => text,
  "with CRLF": (text) => text.replaceAll("\n", "\r\n"),
  "with CR": (text) => text.replaceAll("\n", "\r"),
  "with a byte-order mark": (text) => `\ufeff${text}`,
  "as UTF-16LE": (text) => Buffer.from(`\ufeff${text}`, "utf16le"),
  "as UTF-16BE": (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
  "with no final newline": (text) => text.trimEnd(),
  "with blank lines": (text) => `\n${text.replaceAll("\n", "\n  \n")}`,
});

describe.each(WAYS_TO_SAVE)("saved %s", (_, saved) => {
  test.each([
    ["YAML", 'name: café\nCpus: "2"\ntime-limit: 01:30:00\ncommand: [echo, é]\n'],
    [
      "JSON",
      '{\n\t"name":"café",\n\t"cpus":2,\n\t"timeLimit":"90m",\n\t"command":["echo","é"]\n}\n',
    ],
  ])("a job in %s reads the same", async (_, text) => {
    expect(await read(saved(text))).toEqual(
      parseJob({ name: "café", cpus: 2, timeLimit: "90m", command: ["echo", "é"] }),
    );
  });

  test("lines read the same", async () => {
    const lines = ["déjà vu.txt", " $(id) ", "#3"];
    expect(await readEachLine(save(saved(`${lines.join("\n")}\n`)))).toEqual(lines);
  });
});

test("values mean the text as typed", async () => {
  const { components } = await read(
    "command: [true, 1.10, 1e3, ~, null, no]\nenv: {N: 010, E: , Z: null}\nmem: null\ncwd:",
  );
  expect(components[0].command).toEqual(["true", "1.10", "1e3", "~", "null", "no"]);
  expect(components[0].env).toEqual({ N: "010", E: "", Z: "null" });
  expect(components[0].resources).toEqual({ cpus: 1000 });
});

test("a variable that is null in JSON is empty, as one with no value is in YAML", async () => {
  const { components } = await read('{"command": "x", "env": {"X": null, "Y": "null"}}');
  expect(components[0].env).toEqual({ X: "", Y: "null" });
});

test("what only looks like a comment is kept", async () => {
  const command = ["//a", 'b\\" //c', "/*"];
  expect((await read(JSON.stringify({ command }))).components[0].command).toEqual(command);
  expect((await read("{command: [ls, /*]}")).components[0].command).toEqual(["ls", "/*"]);
});

test("anchors and merge keys share settings", async () => {
  const { components } = await read(
    "components:\n  a: &base {command: x, cpus: 2, retries: 1}\n  b: {retries: 3, <<: *base}\n---\n",
  );
  expect(components[1]).toMatchObject({ name: "b", resources: { cpus: 2000 }, retries: 3 });
});

test("a script is kept byte for byte", async () => {
  const bytes = Buffer.from("#!/bin/sh\necho \xe9\r\n", "latin1");
  expect(Buffer.from((await read(bytes)).components[0].script)).toEqual(bytes);
});

test("a large JSON file reads as a small one does", async () => {
  const json = (more) => `{"command": ["a\\":1", 1.10], "env": {"N": -1e3}, ${more} "retries": 2}`;
  const padding = " ".repeat(2 ** 21);
  expect(await read(json(padding))).toEqual(await read(json("")));
  await expect(read(json(`${padding} "retries": 1,`))).rejects.toThrow(/given twice/);
});

const levels = Array.from({ length: 30 }, (_, n) => `k${n + 1}: &a${n + 1} [*a${n}, *a${n}]`);

test.each([
  ["an empty file", "", /file: is empty/],
  ["only comments", "# soon\n---\n", /file: is empty/],
  ["broken YAML", "name: a\ncommand: [x\n", /file:\d: not valid YAML/],
  ["a colon in a plain value", "name: a\ncommand: echo a: b\n", /file:2: .*put quotes/],
  ["a Markdown fence", "```yaml\ncommand: a\n```\n", /file:1: .*remove the lines of ```/],
  ["a comment before JSON", '// mine\n{"command": "a"}', /file:1: JSON has no comments/],
  ["a comment in JSON", '{\n/* mine */\n"command": "a"}', /file:2: JSON has no comments/],
  ["a comment in a list", '{"command": ["a",\n// mine\n"b"]}', /file:2: JSON has no comments/],
  ["a no-break space", "name:\u00a0a\ncommand: b\n", /file:1: .*no-break spaces/],
  [
    "half a UTF-16 character",
    Buffer.from("\ufeffa: b\nc", "utf16le").subarray(0, -1),
    /file:2: not UTF-8/,
  ],
  ["a repeated key", "command: a\ncommand: b\n", /file:2: .*"command" is given twice/],
  ["two documents", "command: a\n---\ncommand: b\n", /file:3: a second document/],
  ["an unknown key", "command: a\n\nretrys: 2\n", /file:3: retrys: unknown key.*"retries"/],
  ["a deep key", "components:\n  a:\n    command: x\n    Mem: 4\n", /file:4: components.a.Mem/],
  ["an item of a list", "command:\n  - echo\n  - {}\n", /file:3: command\[1\]/],
  ["a lost !", "command: ! grep -q x f\n", /file:1: .*tag/],
  ["an alias of nothing", "command: [ls, *txt]\n", /file:1: no anchor/],
  ["an alias of itself", "command: &a [*a]\n", /file:1: no anchor/],
  ["doubling aliases", `k: &a0 x\n${levels.join("\n")}`, /aliases expand to over/],
  ["endless nesting", `command: ${"[".repeat(5000)}${"]".repeat(5000)}`, /nested too deeply/],
  ["millions of values", `entries: [${"1, ".repeat(1e6)}]`, /too many values/],
  ["Latin-1", Buffer.from("command: x\nname: café", "latin1"), /file:2: not UTF-8/],
  ["a hidden #!", "\ufeff#!/bin/sh\necho\n", /byte-order mark/],
  ["a file that is too large", Buffer.alloc(MAX_JOB_BYTES + 1, "#"), /limit of 16 MiB/],
])("%s is refused", async (_, content, message) => {
  await expect(read(content)).rejects.toThrow(message);
});

test.each(WAYS_TO_SAVE)(
  "a replacement character that a file holds is kept: %s",
  async (_, saved) => {
    expect(await readEachLine(save(saved("a\ufffd.log\n")))).toEqual(["a\ufffd.log"]);
  },
);

test("a bad file of lines is refused with its place", async () => {
  await expect(readEachLine(save("\n \n"))).rejects.toThrow(/file: is empty/);
  await expect(readEachLine(save("a\n\nb\0c"))).rejects.toThrow(/file:3: not UTF-8/);
  await expect(readEachLine(save(`a\n\n${"b".repeat(2e5)}`))).rejects.toThrow(/file:3: is over/);
  await expect(readEachLine(folder)).rejects.toThrow(/is a folder/);
  await expect(readEachLine("/dev/zero")).rejects.toThrow(/limit of 16 MiB/);
});

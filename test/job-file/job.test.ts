import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { InputError } from "../../src/job-file/errors.ts";
import { parseJob, toJobFile } from "../../src/job-file/job.ts";
import { readFields } from "../../src/job-file/keys.ts";
import { jobSpecSchema } from "../../src/protocol/job-spec.ts";

const command = ["true"];
const main = (job, submitter?) => parseJob({ command, ...job }, submitter).components[0];

const FULL = {
  name: "nightly",
  role: "research",
  priority: -2,
  interactive: true,
  after: [3, "last"],
  afterAny: 4,
  components: {
    fetch: { command: ["get", "{}"], entries: ["a b", 7], replace: "{}", mem: "1.5G", retries: 2 },
    solve: { script: "#!/bin/sh\nsolve", args: ["-v"], gang: 4, maxPerAgent: 1, after: "fetch" },
    plot: {
      command: "plot > out",
      array: "1-9:2%2",
      cpus: 0.1,
      gpus: 1,
      resources: { licence: 2 },
      require: { rack: "a,b" },
      prefer: { disk: ["ssd"] },
      timeLimit: "1h30m",
      grace: 0,
      onPreempt: "requeue",
      afterAny: ["solve"],
      env: { N: 1 },
      cwd: "/data",
      stdout: "{job}-{index}.out",
      stderr: "err",
    },
  },
};

test("a bare command gets every default", () => {
  expect(parseJob({ command })).toStrictEqual({
    priority: 0,
    after: [],
    afterAny: [],
    components: [
      {
        name: "main",
        command,
        resources: { cpus: 1000 },
        indices: [[0, 0, 1]],
        gang: false,
        require: {},
        prefer: {},
        retries: 0,
        graceMs: 10_000,
        after: [],
        afterAny: [],
        env: {},
      },
    ],
  });
});

test("every key reaches the spec", () => {
  const spec = parseJob(FULL);
  expect(jobSpecSchema.parse(spec)).toStrictEqual(spec);
  expect(spec).toMatchObject({
    name: "nightly",
    role: "research",
    priority: -2,
    interactive: true,
  });
  expect([spec.after, spec.afterAny]).toEqual([["3", "last"], ["4"]]);
  expect(spec.components).toMatchObject([
    { entries: ["a b", "7"], indices: [[0, 1, 1]], resources: { mem: 1_536_000 }, retries: 2 },
    {
      command: ["-v"],
      gang: true,
      indices: [[0, 3, 1]],
      maxPerAgent: 1,
      after: ["fetch"],
    },
    {
      command: ["sh", "-c", "plot > out"],
      indices: [[1, 9, 2]],
      maxRunning: 2,
      resources: { cpus: 100, gpus: 1000, licence: 2000 },
      require: { rack: ["a", "b"] },
      prefer: { disk: ["ssd"] },
      timeLimitMs: 5_400_000,
      graceMs: 0,
      onPreempt: "requeue",
      afterAny: ["solve"],
      env: { N: "1" },
      cwd: "/data",
      stdout: "{job}-{index}.out",
      stderr: "err",
    },
  ]);
});

test("a spec survives the trip as JSON, and so does a script that is not text", () => {
  const script = { base64: Buffer.from("#!/bin/sh\n\0\xff", "latin1").toString("base64") };
  for (const spec of [parseJob(FULL), parseJob({ script })]) {
    expect(parseJob(JSON.parse(JSON.stringify(toJobFile(spec))))).toStrictEqual(spec);
  }
});

test("keys may be in any letter case, with dashes or underscores", () => {
  expect(parseJob({ Command: command, "time-limit": "1s", MAX_PER_AGENT: "2" })).toEqual(
    parseJob({ command, timeLimit: "1s", maxPerAgent: 2 }),
  );
});

test.each([
  [{ comand: "x" }, /^comand: unknown key.*"command"/],
  [{ command, memory: "1G" }, /^memory: unknown key.*"mem"/],
  [{ command, timelimt: "1s" }, /"timeLimit"/],
  [JSON.parse('{"command":"x","__proto__":{}}'), /unknown key/],
  [{ command, onPreempt: "kill" }, /auto, suspend, checkpoint or requeue/],
  [{ command, cpus: 1, CPUS: 2 }, /twice/],
  [{ command, cpus: 1, resources: { cpus: 2 } }, /^cpus: is also given/],
  [{ command, cpus: 0 }, /^cpus: must be more than zero/],
  [{ command, mem: 512 }, /^mem: .*no unit/],
  [{ command, resources: { licence: -1 } }, /^resources.licence: .*negative/],
  [{ command, timeLimit: 0 }, /longer than zero/],
  [{ command, retries: 1.5 }, /^retries: .*whole/],
  [{ command, role: "two words" }, /^role: /],
  [{ command, begin: "22:00:00" }, /^begin: "22:00:00" is not a time/],
  [{ command, begin: "2030-02-30T10:00" }, /^begin: must be a date/],
  [{ command, warn: "USR9@1m" }, /^warn: "USR9" is not a signal/],
  [{ command, warn: "USR1@1m", timeLimit: "60s" }, /^warn: must be shorter than the time limit/],
  [{ command, gang: 2, afterEach: 1 }, /^afterEach: is not for tasks that start together/],
  [{ command, gang: 2, spread: {} }, /^spread: is for a Slurm script/],
  [{ command, umask: 22 }, /^umask: must be octal digits, as text/],
  [{ command, type: "auto", exclusive: true }, /^exclusive: is not for an application/],
  [{ command, array: "1-3", count: 2 }, /^count: cannot go with array/],
  [{ command, array: "1-3", gang: true }, /^gang: cannot go with array/],
  [{ command, entries: [] }, /^entries: is empty/],
  [{ command, replace: "{}" }, /^replace: needs entries/],
  [{ command, entries: ["a"], replace: "{}" }, /no argument/],
  [{ command: "rm {}", entries: ["a"], replace: "{}" }, /ALLOT_ENTRY/],
  [{ command, env: { "A=B": "c" } }, /cannot name a variable/],
  [{ command, env: { ALLOT_TOKEN: "x" } }, /never get/],
  [{ command, envAll: true }, /^envAll: needs a submitting process/],
  [{ command, cwd: "here" }, /absolute/],
  [{ command, stdout: "{jobid}.out" }, /is not \{job\}, \{component\} or \{index\}/],
  [{ command: ["echo", ["a"]] }, /^command\[1\]: must be a single value/],
  [{ command: ["echo", "a\0"] }, /NUL/],
  [{ command: ["echo", "a".repeat(200_000)] }, /bytes that a program/],
  [{ command: [] }, /program/],
  [{ script: "echo" }, /#!/],
  [{ script: "#!/bin/sh\r\necho\r\n" }, /Windows line ends/],
  [{ script: "#!/bin/sh\recho\r" }, /CR line ends/],
  [{}, /"command" is missing/],
  [[command], /must be a map/],
  [{ components: {} }, /is empty/],
  [{ cpus: 2, components: { a: { command } } }, /^cpus: belongs inside a component/],
  [{ components: { a: { command, role: "x" } } }, /^components.a.role: .*at the top/],
  [{ components: { "a/b": { command } } }, /component's name/],
  [{ components: { build: { command }, b: { command, after: "biuld" } } }, /nearest is "build"/],
  [{ components: { a: { command, after: "a" } } }, /cycle.*a after a$/],
  [
    {
      components: {
        z: { command, after: "a" },
        a: { command, afterAny: "b" },
        b: { command, after: "a" },
      },
    },
    /^components.a.afterAny: a cycle.*: a after b after a$/,
  ],
  [{ components: { a: { command, count: 6e6 }, b: { command, count: 6e6 } } }, /12,000,000 tasks/],
])("bad job %# is refused with %s", (job, message) => {
  expect(() => parseJob(job)).toThrow(message);
});

test("whatever is sent gives a valid spec or an InputError", () => {
  const keys = [...Object.keys(FULL), ...Object.values(FULL.components).flatMap(Object.keys)];
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.nat(5), fc.constantFrom("2G", "1s"));
  fc.assert(
    fc.property(fc.dictionary(fc.constantFrom(...keys), value, { maxKeys: 2 }), (job) => {
      try {
        jobSpecSchema.parse(parseJob({ command, ...job }));
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
      }
    }),
    { numRuns: 2000 },
  );
});

describe("a submitter", () => {
  const env = { PATH: "/bin", LANG: "C", EDITOR: "vi", ALLOT_TOKEN: "s3cret", COPY: "s3cret" };

  test("passes PATH, LANG and what is named, and never the token", () => {
    expect(main({}, { env }).env).toEqual({ PATH: "/bin", LANG: "C" });
    expect(main({ env: ["EDITOR", "LANG=a=b"] }, { env }).env).toEqual({
      PATH: "/bin",
      LANG: "a=b",
      EDITOR: "vi",
    });
    expect(main({ envAll: true }, { env }).env).toEqual({ PATH: "/bin", LANG: "C", EDITOR: "vi" });
    expect(() => main({ env: ["UNSET"] }, { env })).toThrow(/UNSET is not set/);
  });

  test("lends its directory", () => {
    const cwdOf = (cwd) => main({ cwd }, { cwd: "/home/a" }).cwd;
    expect([undefined, "../b", "/c", "sandbox"].map(cwdOf)).toEqual([
      "/home/a",
      "/home/b",
      "/c",
      undefined,
    ]);
  });

  test("overrides values, and adds to maps", () => {
    const overrides = readFields({ cpus: 2, env: ["B=2"], array: "5-6" });
    expect(main({ cpus: 1, mem: "1M", env: { A: 1 }, count: 9 }, { overrides })).toMatchObject({
      resources: { cpus: 2000, mem: 1000 },
      env: { A: "1", B: "2" },
      indices: [[5, 6, 1]],
    });
  });
});

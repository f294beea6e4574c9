/** What people type and save. */

import assert from "node:assert/strict";
import { formatArray, parseArray } from "../../../src/job-file/array.ts";
import { parseDate } from "../../../src/job-file/date.ts";
import { parseEachLine } from "../../../src/job-file/each-line.ts";
import { InputError } from "../../../src/job-file/errors.ts";
import { parseJob, toJobFile } from "../../../src/job-file/job.ts";
import { parseLargeJson } from "../../../src/job-file/large-json.ts";
import { decodeText } from "../../../src/job-file/text.ts";
import { parseDuration, parseResourceList, parseSize } from "../../../src/job-file/units.ts";
import { parseYaml } from "../../../src/job-file/yaml.ts";
import { formatDuration } from "../../../src/protocol/time.ts";
import { parseSwf } from "../../../src/simulator/replay/swf.ts";
import { readSlurmScript } from "../../sbatch/support.ts";
import type { Target } from "../inputs.ts";

const JOBS = [
  { command: ["echo", "{}"], entries: ["a", 2], replace: "{}", name: "n", role: "r", priority: 3 },
  { command: "make", array: "1-9:2%2", cpus: 0.5, mem: "1G", gpus: 1, resources: { disk: 2 } },
  { script: "#!/bin/sh\n", args: [1], timeLimit: "1h", grace: "5s", retries: 2, after: [7] },
  { image: "tools", gang: 2, maxPerAgent: 1, require: { rack: ["a", "b"] }, prefer: { ssd: true } },
  { command: "x", env: { A: 1 }, cwd: "sandbox", stdout: "{job}.out", onPreempt: "checkpoint" },
  { script: { base64: "IyEvYmluL3No" }, env: ["A=1"], interactive: true, afterAny: "last" },
  { components: { a: { command: "a", count: 2 }, b: { command: "b", after: "a" } } },
  {
    type: "transactional",
    components: {
      db: { command: "db", service: true, ports: ["sql"], ready: { tcp: "sql" } },
      web: { command: "w", ports: { http: 8080 }, calls: ["db"], ready: { http: 80, path: "/" } },
    },
  },
];

const ANCHORS = `components:
  a: &base {command: [a], env: {A: ~}} # one
  b:
    <<: *base
    command: |
      b
`;
export const YAML_WORDS = [
  ": ",
  "- ",
  "\n  ",
  "\t",
  "? ",
  "&a ",
  "*a",
  "<<: ",
  "!!str ",
  "---\n",
  "%YAML",
];
const JSON_WORDS = [...'{}[]",:\\', '"command":', "\\u0000"];

const SLURM_SCRIPTS = [
  '--job-name="a b" # c\n-t 1-02:03\n--array=1-9:2%3\n-o %x-%A_%a.out\n--mem=2G',
  "-N 2 --ntasks-per-node=2\n-c4\n--mem-per-cpu 100\n--gres=gpu:1\n--export=A,B=2",
  "--dependency=afterok:7:8,afterany:9\n--chdir=/tmp\n--gpus=1\n-e err\n--time=30",
  "-C (a|b)&c\n-w n[1-2]\n-n 8\n--signal=B:USR1@90\n-b now+1hour\n-L x:2\n-d singleton",
];

const ROW = "1 0 5 100 4 -1 -1 4 200 -1 1 7 1 1 1 1 -1 -1";

/** Block style, with short lists in flow style. The library's writer is slower than its reader. */
export function toYaml(value: unknown, indent = "\n"): string {
  if (typeof value === "string" && /^\w[\w.%=/-]*$/.test(value)) return value;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const entries = Object.entries(value);
  if (entries.length === 0 || (Array.isArray(value) && value.length === 1)) {
    return JSON.stringify(value);
  }
  const head = (key: string) => (Array.isArray(value) ? "-" : `${toYaml(key)}:`);
  const line = ([key, item]) => `${indent}${head(key)} ${toYaml(item, `${indent}  `)}`;
  return entries.map(line).join("");
}

function isAmount(amount: number): boolean {
  return Number.isSafeInteger(amount) && amount >= 0;
}

export const TYPED_TARGETS: Record<string, Target> = {
  durations: {
    samples: ["500ms", "1h30m", "2 days", "01:30:00", "2-00:00:00", "0", "1.5s"],
    words: [..."smhd:-.e+", "ms", "59", "60", "3650"],
    refusal: InputError,
    parse(input) {
      const ms = parseDuration(input.toString());
      assert(isAmount(ms));
      assert.equal(parseDuration(formatDuration(ms)), ms);
    },
  },
  sizes: {
    samples: ["512M", "2G", "1.5GiB", "2gb", "0", "10 k"],
    words: [..."bkmgtpi.-e+", "GiB"],
    refusal: InputError,
    parse: (input) => assert(isAmount(parseSize(input.toString()))),
  },
  resources: {
    samples: ["cpus=4,mem=8G", "gpus=0", "cpu=0.5, licence/x=3"],
    words: [..."=,.-eG", "cpus", "mem", "gpus"],
    refusal: InputError,
    parse: (input) => assert(Object.values(parseResourceList(input.toString())).every(isAmount)),
  },
  dates: {
    samples: ["2024-02-29", "1999-12-31"],
    words: [..."-0139"],
    refusal: InputError,
    parse: (input) => assert.equal(Math.abs(parseDate(input.toString()) % 86_400_000), 0),
  },
  arrays: {
    samples: ["1-100:2,200%8", "0", "5,1-9,3-20:4", "1 - 3 : 1 % 2"],
    words: [..."-:,%", "7", "99"],
    // Ranges that overlap are written out, and these may hold millions.
    costly: /-\s*\d{5,9}(?!\d)/,
    refusal: InputError,
    parse(input) {
      const array = parseArray(input.toString());
      assert(array.indices.flat().every(isAmount));
      assert.equal(JSON.stringify(parseArray(formatArray(array))), JSON.stringify(array));
    },
  },
  "job-files": {
    samples: [...JOBS, ANCHORS, Buffer.from("\ufeffcommand: é\r\n", "utf16le")],
    encode: toYaml,
    words: [...YAML_WORDS, ...JSON_WORDS, ..."#|>'"],
    refusal: InputError,
    parse(input) {
      const { value, lineOf } = parseYaml(decodeText(input, "job"), "job");
      try {
        parseJob(value);
      } catch (error) {
        if (error instanceof InputError) assert(lineOf(error.path) >= 1);
        throw error;
      }
    },
  },
  "job-json": {
    samples: JOBS,
    words: JSON_WORDS,
    refusal: InputError,
    parse(input) {
      const text = input.toString();
      if (parseLargeJson(text, "job") === undefined) throw new InputError("not JSON");
      // As the gateway gets it, with numbers as numbers.
      const spec = parseJob(parseJson(text));
      assert.doesNotThrow(() => parseJob(toJobFile(spec)));
    },
  },
  sbatch: {
    samples: SLURM_SCRIPTS.map((lines) => `#!/bin/sh\n${lines.replace(/^/gm, "#SBATCH ")}\ntrue\n`),
    words: [
      ...[..."=-:,%\"'\\#", "%j", "%4a", "\n#SBATCH ", "UNLIMITED"],
      ...SLURM_SCRIPTS.flatMap((lines) => lines.split("\n").map((line) => `\n#SBATCH ${line}`)),
    ],
    refusal: InputError,
    parse(input) {
      const slurm = readSlurmScript(input.toString(), "job.sbatch", { A: "1" });
      const job = { script: "#!/bin/sh\n", ...slurm.keys };
      const [spec] = parseJob(job, { cwd: "/home/ann", env: { A: "1" } }).components;
      const variables = Object.values(slurm.variablesFor(spec, false));
      assert(variables.every((value) => typeof value === "string"));
    },
  },
  "each-line": {
    samples: ["a\nb c\n\n d \r\n", Buffer.from("\ufeffé\r\nx", "utf16le")],
    words: [Uint8Array.of(0xfe, 0xff), Uint8Array.of(0xff, 0xfe)],
    refusal: InputError,
    parse(input) {
      for (const entry of parseEachLine(input, "lines")) assert.doesNotMatch(entry, /[\n\0]/);
    },
  },
  traces: {
    samples: [`; MaxProcs: 8\n${ROW}\n`, `;MaxNodes:4\r\n\r\n${ROW} ; x\r\n${ROW}.5`],
    words: [..."; \t.e+", "-1", "; MaxProcs: ", `\n${ROW}`],
    refusal: InputError,
    parse(input) {
      const { jobs, procs } = parseSwf(input.toString(), "trace");
      for (const { submitMs, runMs, estimateMs, size } of jobs) {
        assert([submitMs, runMs, estimateMs, procs - size].every(isAmount));
      }
    },
  },
};

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new InputError("not JSON");
  }
}

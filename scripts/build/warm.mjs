// V8 compiles a function at its first call. So this runs a program's commonest commands, against a
// server that gives one answer to all, and then writes the program with all that was compiled.
import { once } from "node:events";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { Script } from "node:vm";
import { encodeProgram, evaluate } from "../../src/cli/start/program-file.ts";

const COMMANDS = {
  allot: [
    ["submit", "--cpus", "1", "--mem", "1G", "--time-limit", "1h", "--", "true"],
    ["submit", "job.yaml"],
    ["job", "list"],
  ],
  slurm: [["sbatch", "--parsable", "job.sh"], ["sbatch", "--wrap", "true"], ["squeue"], ["sacct"]],
};
const FILES = {
  "job.yaml": "command: [make, all]\ncpus: 2\n",
  "job.sh": "#!/bin/sh\n#SBATCH --time=1:00:00 --mem=1G -c 1 -J name -o out\ntrue\n",
};
const SUBMITTED = "2000-01-01T00:00:00.000Z";
const JOB = {
  ...{ id: "1", name: "true", user: "ann", role: "ann", state: "pending", reason: null },
  ...{ priority: 0, submittedAt: SUBMITTED, startedAt: SUBMITTED, endedAt: null },
  counts: { pending: 1, running: 0, succeeded: 0, failed: 0, cancelled: 0, suspended: 0, lost: 0 },
  components: [
    { name: "main", command: ["true"], tasks: 1, resources: { cpus: 1 }, timeLimitMs: null },
  ],
};
const TASK = {
  component: "main",
  index: 0,
  state: "pending",
  agent: null,
  attempts: 0,
  startedAt: null,
  endedAt: null,
};
/** As a row of either list. */
const ROW = { ...JOB, job: JOB, reasons: [{ code: "resources", message: "" }], tasks: [TASK] };
const ANSWER = { id: "1", jobs: [ROW, ROW], agents: [], roles: [], cursor: null };

async function warm([name, sourcesPath, path]) {
  const server = createServer((_, response) => response.end(JSON.stringify(ANSWER)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const urls = [`http://127.0.0.1:${server.address().port}`];
  process.env.ALLOT_DIR = mkdtempSync("cluster-");
  writeFileSync(`${process.env.ALLOT_DIR}/cluster.json`, JSON.stringify({ version: 1, urls }));
  process.env.ALLOT_TOKEN = "none";
  for (const [file, text] of Object.entries(FILES)) writeFileSync(`${name}-${file}`, text);
  const parts = Object.entries(JSON.parse(readFileSync(sourcesPath, "utf8"))).map(
    ([part, source]) => {
      const filename = part === "main" ? `${name}.program` : `${name}.program/${part}`;
      return { name: part, source: Buffer.from(source), script: new Script(source, { filename }) };
    },
  );
  const { run } = evaluate((wanted) => parts.find((part) => part.name === wanted)?.script, path);
  for (const args of COMMANDS[name]) {
    const code = await run(args.map((arg) => (arg in FILES ? `${name}-${arg}` : arg)));
    if (code !== 0) throw new Error(`${args.join(" ")} exited with ${code}`);
  }
  writeFileSync(
    path,
    encodeProgram(parts.map((part) => ({ ...part, code: part.script.createCachedData() }))),
  );
  process.exit(0);
}

void warm(process.argv.slice(2));

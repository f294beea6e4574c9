// V8 compiles a function at its first call. So this runs a program's commonest commands, against a
// server that gives empty answers, and then writes the program with all that was compiled.
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { Script } from "node:vm";
import { encodeProgram, evaluate } from "../../src/cli/start/program-file.ts";

const COMMANDS = {
  allot: [
    ["submit", "--cpus", "1", "--mem", "1G", "--time-limit", "1h", "--", "true"],
    ["submit", "job.yaml"],
    ["job", "list"],
  ],
  slurm: [["sbatch", "--parsable", "job.sh"], ["squeue"], ["sacct"]],
};
const FILES = {
  "job.yaml": "command: [make, all]\ncpus: 2\n",
  "job.sh": "#!/bin/sh\n#SBATCH --time=1:00:00 --mem=1G -c 1 -J name -o out\ntrue\n",
};
const ANSWER = { id: "1", jobs: [], agents: [], reasons: [], roles: [], cursor: null };

async function warm([name, sourcePath, path]) {
  const server = createServer((_, response) => response.end(JSON.stringify(ANSWER)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  process.env.ALLOT_URL = `http://127.0.0.1:${server.address().port}`;
  process.env.ALLOT_TOKEN = "none";
  for (const [file, text] of Object.entries(FILES)) writeFileSync(`${name}-${file}`, text);
  const source = readFileSync(sourcePath, "utf8");
  const script = new Script(source, { filename: `${name}.program` });
  const { run } = evaluate(script, path);
  for (const args of COMMANDS[name]) {
    const code = await run(args.map((arg) => (arg in FILES ? `${name}-${arg}` : arg)));
    if (code !== 0) throw new Error(`${args.join(" ")} exited with ${code}`);
  }
  writeFileSync(path, encodeProgram(source, script.createCachedData()));
  process.exit(0);
}

void warm(process.argv.slice(2));

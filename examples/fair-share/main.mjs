// Two roles share four CPUs by their weights, 3 and 1. Once one is done, the other gets all four.
// Usage: node main.mjs [PATH-TO-ALLOT]
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const CPUS = 4;
const ROLES = [
  { name: "maths", weight: 3, program: "count-primes.mjs", tasks: 20 },
  { name: "crypto", weight: 1, program: "stretch-key.mjs", tasks: 20 },
];

const here = fileURLToPath(new URL(".", import.meta.url));
const binary = resolve(process.argv[2] ?? join(here, "../../dist/allot.js"));
const dir = mkdtempSync(join(tmpdir(), "allot-example-"));
// A cluster of its own, whichever one the environment names.
const env = { PATH: process.env.PATH, ALLOT_DIR: dir };

function allot(...args) {
  const options = { cwd: here, env, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] };
  return execFileSync(process.execPath, [binary, ...args], options).trim();
}

function show(command) {
  console.log(`$ allot ${command}`);
  const output = allot(...command.split(" "));
  if (output) console.log(output);
  return output;
}

function row(cells) {
  console.log(
    cells
      .map((cell) => cell.padEnd(36))
      .join("")
      .trimEnd(),
  );
}

async function watch(jobs) {
  row(jobs.map(({ name, weight }) => `${name} (weight ${weight})`));
  for (let isRunning = true; isRunning; ) {
    await sleep(400);
    const listed = JSON.parse(allot("job", "list", "--json"));
    const cells = jobs.map(({ id, tasks }) => {
      const { running, succeeded } = listed.find((job) => job.id === id).counts;
      const bar = "██".repeat(running).padEnd(2 * CPUS, "·");
      return `${bar} ${running} of ${CPUS} CPUs, ${succeeded}/${tasks} done`;
    });
    row(cells);
    isRunning = listed.some(({ state }) => state === "pending" || state === "running");
  }
}

for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));
process.on("exit", () => {
  execFileSync(process.execPath, [binary, "down"], { env, stdio: "ignore" });
  rmSync(dir, { recursive: true, force: true });
});

show(`up --cpus ${CPUS}`);
for (const { name, weight } of ROLES) show(`role set ${name} --weight ${weight}`);
const jobs = ROLES.map((role) => ({
  ...role,
  id: show(`submit --role ${role.name} --array 0-${role.tasks - 1} -- node ${role.program}`),
}));
console.log();
await watch(jobs);
allot("wait", ...jobs.map(({ id }) => id));

const [counts, keys] = jobs.map(({ id }) => allot("logs", id).split("\n"));
const primes = counts.reduce((sum, count) => sum + Number(count), 0);
console.log(
  `\nmaths counted ${primes} primes below 20 million; crypto derived ${keys.length} keys.\n`,
);

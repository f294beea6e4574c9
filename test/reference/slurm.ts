/** docs/reference/slurm.md, from the tables of Slurm's options and each command's help. */
import { HINTS, ONLY_FOR_SBATCH, REFUSED } from "../../src/job-file/sbatch/options.ts";
import { optionsOf } from "../../src/job-file/sbatch/table.ts";
import { SLURM_VERSION } from "../../src/slurm/invocation.ts";
import { COMMANDS } from "../../src/slurm/main.ts";
import { UNSUPPORTED } from "../../src/slurm/steps/options.ts";
import { block, code, codes, prose, table, title } from "./markdown.ts";

const INTRODUCTION = `This page shows the help of each of Slurm's commands, and lists the options of a job that allot knows. They are
spelled as in Slurm ${SLURM_VERSION}, whose manual pages say what they mean.
[Coming from Slurm](../moving.md) explains how to install the commands, and what differs.`;

const JOB_COMMANDS = ["sbatch", "srun", "salloc"] as const;
const dashed = (name: string) => `--${name}`;

function byReason(reasons: ReadonlyMap<string, string>, head: string): string {
  const rows = [...new Set(reasons.values())].map((reason) => [
    codes([...reasons.keys()].filter((name) => reasons.get(name) === reason).map(dashed)),
    prose(reason.replace(/allot submit --image|allot (plan|run)$/, code("$&"))),
  ]);
  return table(["Options", head], rows);
}

function spellings(): string {
  const commandsOf = new Map<string, string[]>();
  for (const command of JOB_COMMANDS) {
    for (const { name, aliases, short, value } of optionsOf(command)) {
      const end = { none: "", needed: "=VALUE", optional: "[=VALUE]" }[value];
      const longs = [name, ...aliases].map((long) => `--${long}${end}`);
      const spelling = codes(short ? [...longs, `-${short}`] : longs);
      commandsOf.set(spelling, [...(commandsOf.get(spelling) ?? []), command]);
    }
  }
  const rows = [...commandsOf.keys()].sort().map((key) => [key, codes(commandsOf.get(key))]);
  return table(["Option", "Known to"], rows);
}

export async function drawSlurm(): Promise<string[]> {
  const helps = Object.entries(COMMANDS).map(
    async ([name, load]) => `## ${name}\n\n${block("text", (await load()).usage)}`,
  );
  return [
    title("Slurm's commands", "src/slurm and src/job-file/sbatch"),
    INTRODUCTION,
    ...(await Promise.all(helps)),
    "## Options that are refused",
    "A job that has one of these options is not submitted.",
    byReason(REFUSED, "Why, or what to do"),
    `${code("srun")} refuses these for a step: ${codes(UNSUPPORTED.map(dashed))}.`,
    "The next options work with `sbatch`. They are refused in a script that you give to `allot submit`, `run` or `plan`.",
    byReason(ONLY_FOR_SBATCH, "What to do"),
    "## Options that are ignored",
    "A job gives the same result without these options. It is submitted, with a notice.",
    byReason(HINTS, "Why"),
    "## Every option of a job",
    `An \`#SBATCH\` line takes the options of \`sbatch\`. The table includes those that are refused or ignored. Some others
are refused or ignored only in certain uses, and the command then says why.`,
    spellings(),
  ];
}

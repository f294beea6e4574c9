/** The pages of docs/reference. */
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { drawCommands } from "./commands.ts";
import { drawJobFiles } from "./job-files.ts";
import { drawSettings } from "./settings.ts";
import { drawSlurm } from "./slurm.ts";

const inProject = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export const PAGES: Record<string, () => string[] | Promise<string[]>> = {
  "commands.md": drawCommands,
  "job-files.md": drawJobFiles,
  "settings.md": drawSettings,
  "slurm.md": drawSlurm,
};

export const pathOf = (name: string) => inProject(`docs/reference/${name}`);

/** As the formatter would leave it. */
export async function drawPage(name: string): Promise<string> {
  const input = `${(await PAGES[name]()).filter(Boolean).join("\n\n")}\n`;
  const format = ["format", "--stdin-file-path", pathOf(name)];
  const options = { cwd: inProject(""), input, encoding: "utf8" } as const;
  return execFileSync(inProject("node_modules/.bin/biome"), format, options);
}

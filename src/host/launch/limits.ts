/** The resource limits that a task asks for, within the hard limits of its executor. */
import { LIMIT_NAMES, type LimitName, type Limits } from "../../protocol/limits.ts";
import { limitsOf } from "../../runtime/limits.ts";

/** Null is no limit. */
export interface Limit {
  readonly name: LimitName;
  readonly soft: number | null;
  readonly hard: number | null;
}

export function withinHardLimits(wanted: Limits | undefined): Limit[] | undefined {
  if (wanted === undefined) return undefined;
  const own = limitsOf("self", "hard");
  return LIMIT_NAMES.flatMap((name) => {
    const [soft, hard] = [wanted[name], own[name]];
    if (soft === undefined || hard === undefined) return [];
    return { name, hard, soft: hard === null ? soft : Math.min(soft ?? hard, hard) };
  });
}

/** For each, the options by which shells know it, and the bytes in their unit. */
const IN_SHELL: Record<LimitName, [options: string, unit: number]> = {
  cpu: ["t", 1],
  fsize: ["f", 512],
  data: ["d", 1024],
  stack: ["s", 1024],
  core: ["c", 512],
  rss: ["m", 1024],
  nproc: ["up", 1],
  nofile: ["n", 1],
  memlock: ["l", 1024],
  as: ["v", 1024],
};

/** Commands that set them, each with a `;` after it. */
export function limitsInShell(umask: number | undefined, limits: readonly Limit[] = []): string {
  const commands = limits.map(({ name, soft }) => {
    const [options, unit] = IN_SHELL[name];
    const value = soft === null ? "unlimited" : Math.floor(soft / unit);
    return Array.from(options, (option) => `ulimit -S -${option} ${value} 2>/dev/null`).join("||");
  });
  if (umask !== undefined) commands.push(`umask ${umask.toString(8)}`);
  return commands.map((command) => `${command}; `).join("");
}

import { localDir, locate } from "../../client/locate.ts";
import * as cluster from "../../services/local/local.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
import type { CommonFlags } from "../flags.ts";
import { readSettings, type SettingFlags } from "../settings/read.ts";

const MAX_NAMES_SHOWN = 8;

export async function up(_: string[], flags: CommonFlags & SettingFlags): Promise<void> {
  const { notices, ...result } = await cluster.up(localDir(), await readSettings("up", flags));
  for (const message of notices) notice(message);
  const inUse = await locate().catch(() => undefined);
  if (inUse && !inUse.dir) {
    notice(`other commands go to ${inUse.urls.join(", ")}, as ALLOT_URL or config.yaml says`);
  }
  if (flags.json) return printJson(result);
  const { url, started, processes } = result;
  if (started.length === 0) return printLines(`the cluster is already up at ${url}`);
  if (started.length < processes.length) {
    const names = started.map(({ kind, name }) => (kind === name ? kind : `${kind} ${name}`));
    const hidden = names.splice(MAX_NAMES_SHOWN).length;
    notice(`started ${names.join(", ")}${hidden > 0 ? ` and ${hidden} more` : ""}`);
  }
  return printLines(`the cluster is up at ${url}`);
}

export async function down(_: string[], flags: CommonFlags): Promise<void> {
  const dir = localDir();
  const { notices, stopped } = await cluster.down(dir);
  for (const message of notices) notice(message);
  if (flags.json) return printJson({ stopped });
  if (stopped.length === 0) return printLines(`no cluster is running in ${dir}`);
  return printLines(`the cluster is down; its state is kept in ${dir}`);
}

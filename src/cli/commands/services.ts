import { localDir } from "../../client/locate.ts";
import { runAgent, runFramework, runMaster } from "../../services/process/foreground.ts";
import type { BuiltIn } from "../../services/settings/options.ts";
import { readSettings, type SettingFlags } from "../settings/read.ts";

export async function startMaster(_: string[], flags: SettingFlags): Promise<void> {
  return runMaster(localDir(), await readSettings("master", flags));
}

export async function startFramework([name]: string[], flags: SettingFlags): Promise<void> {
  const { nats } = await readSettings("framework", flags);
  return runFramework(localDir(), { framework: name as BuiltIn, nats });
}

export async function startAgent(_: string[], flags: SettingFlags): Promise<void> {
  return runAgent(localDir(), await readSettings("agent", flags));
}

import { localDir } from "../../client/locate.ts";
import { runAgent, runFramework, runMaster } from "../../services/process/foreground.ts";
import { ServiceError } from "../../services/settings/options.ts";
import { readSettings, type SettingFlags } from "../settings/read.ts";

export async function startMaster(_: string[], flags: SettingFlags): Promise<void> {
  return runMaster(localDir(), await readSettings("master", flags));
}

export async function startFramework([name]: string[], flags: SettingFlags): Promise<void> {
  if (name !== "batch") {
    const problem =
      name === "apps"
        ? "There is no apps service any more: batch runs applications too. Stop starting it."
        : `There is no built-in framework ${name}: the only one is batch.`;
    throw new ServiceError("usage", problem);
  }
  const { nats } = await readSettings("framework", flags);
  return runFramework(localDir(), { nats });
}

export async function startAgent(_: string[], flags: SettingFlags): Promise<void> {
  return runAgent(localDir(), await readSettings("agent", flags));
}

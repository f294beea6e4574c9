/** A service's settings: each from its flag, else its variable, else the file. */
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { localDir } from "../../client/locate.ts";
import { InputError } from "../../job-file/errors.ts";
import { SETTINGS_FILE, type ServiceOptions } from "../../services/settings/options.ts";
import {
  type Row,
  SETTINGS,
  type ServiceCommand,
  type SettingKey,
  settingsOf,
} from "../../services/settings/table.ts";
import { readFlag } from "../flags.ts";
import { READERS } from "./values.ts";

export type SettingFlags = Readonly<Record<string, unknown>> & { readonly config?: string };

/** `base` is where a relative path starts. */
function read({ key }: Row, place: string, value: unknown, base = "."): unknown {
  const parsed = readFlag(place, value, READERS[key]);
  return key === "joinFile" && typeof parsed === "string" ? resolve(base, parsed) : parsed;
}

/** One file serves all the services of a machine, so each checks all of it and takes its own. */
async function readFile(path: string): Promise<Map<SettingKey, unknown>> {
  const { readBytes } = await import("../../job-file/text.ts");
  const { readSettingsFile } = await import("../../client/config.ts");
  const keys = SETTINGS.map(({ key }) => key);
  const written = readSettingsFile(await readBytes(path), path, keys);
  return new Map(
    SETTINGS.flatMap((row) => {
      const setting = written.get(row.key);
      return setting ? [[row.key, read(row, setting.place, setting.value, dirname(path))]] : [];
    }),
  );
}

export async function readSettings(
  command: ServiceCommand,
  flags: SettingFlags,
  env: NodeJS.ProcessEnv = process.env,
): Promise<ServiceOptions> {
  const usual = join(localDir(env), SETTINGS_FILE);
  const path = flags.config ?? (env.ALLOT_CONFIG || (existsSync(usual) ? usual : undefined));
  const file = path === undefined ? undefined : await readFile(path);
  const options: ServiceOptions = Object.fromEntries(
    settingsOf(command).flatMap((row) => {
      const typed = flags[row.flag.slice(2).replace(/-(.)/g, (_, c: string) => c.toUpperCase())];
      const text = env[row.variable]?.trim() || undefined;
      const value =
        read(row, row.flag, typed) ??
        read(row, row.variable, row.repeats ? text?.split(/\s+/) : text) ??
        file?.get(row.key);
      return value === undefined ? [] : [[row.field, value]];
    }),
  );
  if (options.mesosPort === undefined) {
    if (options.mesosNoAuth) throw new InputError("--mesos-no-auth: goes with --mesos-port");
    return options;
  }
  // The port given alone asks for tokens again, whatever `up` has stored.
  return { mesosNoAuth: false, ...options };
}

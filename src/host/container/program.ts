/** What a container runs: what the task asks for, laid over the image's. */
import { statSync } from "node:fs";
import { basename, resolve } from "node:path";
import type { ProcessSpec, UnpackedImage } from "../../protocol/process.ts";
import {
  checkProgram,
  DEFAULT_PATH,
  findProgram,
  type Locate,
  needsShell,
} from "../launch/command.ts";
import { environmentOf, refuseNul, type Setting } from "../launch/prepare.ts";
import { CannotStart, orUndefined } from "../system/errors.ts";
import { SANDBOX } from "./view.ts";

export interface ContainerProgram {
  readonly argv: readonly string[];
  readonly env: ReadonlyMap<string, string>;
  readonly cwd: string;
}

/** `script` is the path on the machine of the task's script, which is in its sandbox. */
export function programOf(
  spec: ProcessSpec,
  image: UnpackedImage,
  script: string | undefined,
  setting: Setting,
): ContainerProgram {
  refuseNul(spec);
  const env = new Map([...Object.entries(image.env), ...environmentOf(spec, setting)]);
  const given = (name: string): string | undefined => spec.env[name] ?? spec.sharedEnv[name];
  // The submitter's PATH and home describe another file system.
  env.set("PATH", image.env.PATH ?? [given("PATH") ?? [], DEFAULT_PATH].flat().join(":"));
  if (env.get("HOME") === setting.user.home) env.set("HOME", image.env.HOME ?? SANDBOX);
  if (!env.has("TMPDIR")) env.set("TMPDIR", "/tmp");
  env.set("ALLOT_SANDBOX", SANDBOX);
  const cwd =
    spec.cwd === undefined ? resolve("/", image.workingDir || SANDBOX) : resolve(SANDBOX, spec.cwd);
  const own =
    script === undefined ? spec.command : [`${SANDBOX}/${basename(script)}`, ...spec.command];
  return { argv: own.length > 0 ? own : image.command, env, cwd };
}

/** runc reports every failure alike, so this looks first. Returns the arguments to give it. */
export function checkedArgv(
  { argv, env, cwd }: ContainerProgram,
  spec: ProcessSpec,
  locate: Locate,
): readonly string[] {
  // runc makes a working directory that is missing, as images expect of theirs.
  if (spec.cwd !== undefined && !orUndefined(() => statSync(locate(cwd)))?.isDirectory()) {
    const hint = "choose another with --cwd DIR, or --cwd sandbox";
    throw new CannotStart("no-cwd", `the directory ${cwd} does not exist in the image: ${hint}`);
  }
  if (!argv[0]) throw new CannotStart("not-found", "neither the job nor its image has a command");
  const program = findProgram(argv[0], env.get("PATH") ?? DEFAULT_PATH, cwd, locate);
  checkProgram({ program, cwd }, locate);
  return needsShell(locate(program)) ? ["/bin/sh", program, ...argv.slice(1)] : argv;
}

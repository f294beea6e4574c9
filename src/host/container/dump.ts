/**
 * A container saved by CRIU: a flat folder with CRIU's images, the files that the container could
 * have written, its init, and last of all a manifest.
 */

import {
  chmodSync,
  copyFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import type { ProcessSpec } from "../../protocol/process.ts";
import type { Stored } from "../../protocol/stored-format.ts";
import { messageOf } from "../../runtime/log.ts";
import { parseStored, storedText } from "../../runtime/stored.ts";
import { dumpFormat } from "../folder/formats.ts";
import type { Credentials } from "../launch/users.ts";
import { CannotStart } from "../system/errors.ts";
import { readText } from "../system/processes.ts";
import type { Bundle } from "./bundle.ts";
import { CGROUPS, cgroupMountPoints, type Mounts, type Plan } from "./config.ts";
import { whyOnlyRootIsDumped } from "./tools.ts";

/** Of the files in the sandbox and /tmp together. */
const MAX_CARRIED_BYTES = 2 ** 30;

const MANIFEST = "allot-dump.json";
type Manifest = Stored<typeof dumpFormat>;
type FoundDump = Manifest & { readonly dir: string };

/** Cgroups are the executor's business. A ghost is a file that is open, but has been deleted. */
const CRIU_OPTIONS = `manage-cgroups=ignore\nfile-locks\nghost-limit ${MAX_CARRIED_BYTES}\n`;

/** The scripts here run in the bundle. */
const MEASURE = "du -skxc sandbox/ tmp >size";

/** tar runs as the task's user, so that no link lets it read or write more than the task can. */
function carrying({ uid, gid, groups }: Credentials, flags: string, arrow: "<" | ">"): string {
  const ids = `--reuid=${uid} --regid=${gid} --groups=${[gid, ...groups].join()}`;
  const tar = `${uid === 0 ? "" : `setpriv ${ids}`} tar --numeric-owner -f - ${flags}`;
  const steps = ["sandbox", "tmp"].map((it) => `(cd ${it} && exec ${tar}) ${arrow}dump/${it}.tar`);
  return steps.join(" && ");
}

export const packing = (user: Credentials): string => carrying(user, "-cS .", ">");
export const unpacking = (user: Credentials): string => carrying(user, "-xp --same-owner", "<");

function checkUser(uid: number): void {
  const obstacle = uid === 0 ? undefined : whyOnlyRootIsDumped();
  if (obstacle) throw new Error(`only root's containers are carried over here, as ${obstacle}`);
}

/** The dump that the task is to go on from, if there is one. */
export function findDump(spec: ProcessSpec, uid: number): FoundDump | undefined {
  const dir = spec.checkpoints?.by === "dump" ? spec.prepared?.checkpointDir : undefined;
  if (dir === undefined || !existsSync(join(dir, MANIFEST))) return undefined;
  try {
    checkPrivate(dir);
    const path = join(dir, MANIFEST);
    const manifest = parseStored(dumpFormat, readText(path) ?? "", path);
    if (manifest.image !== spec.image) throw new Error("it is of another image");
    if (manifest.uid !== uid)
      throw new Error(`its user had id ${manifest.uid}, and here has ${uid}`);
    checkUser(uid);
    return { ...manifest, dir };
  } catch (error) {
    throw cannotRestore(messageOf(error));
  }
}

export function cannotRestore(problem: string): CannotStart {
  return new CannotStart("no-checkpoint", `cannot restore its checkpoint: ${problem}`);
}

/** Whoever can write a dump can make CRIU start any process as root. */
function checkPrivate(dir: string): void {
  const { uid, mode } = lstatSync(dir);
  if (uid !== 0 || (mode & 0o022) !== 0) throw new Error(`others than root can write to ${dir}`);
}

/** A restored container must find a mount wherever it had one: this agent's, or else an empty one. */
export function prepareRestore(
  found: FoundDump,
  folders: readonly string[],
  cgroups: readonly string[],
  bundle: Bundle,
): Pick<Mounts, "init" | "folders" | "nameFiles"> {
  bundle.link("dump", found.dir);
  bundle.write("criu.conf", CRIU_OPTIONS);
  bundle.write("empty", "");
  // This machine's init may be another program.
  const init = found.hasInit ? join(bundle.dir, "init") : undefined;
  if (init) {
    copyFileSync(join(found.dir, "init"), init);
    chmodSync(init, 0o755);
  }
  return {
    init,
    folders: found.folders.map((destination, position) => {
      const own = destination.startsWith(`${CGROUPS}/`)
        ? cgroups.find((folder) => folder.startsWith(`${destination}/`))
        : folders[position];
      const source = own ?? join(bundle.dir, `empty-${position}`);
      if (own === undefined) mkdirSync(source);
      return { source, destination };
    }),
    nameFiles: found.nameFiles.map((destination) => {
      const source = existsSync(destination) ? destination : join(bundle.dir, "empty");
      return { source, destination, isReadOnly: true };
    }),
  };
}

interface Dumping {
  readonly plan: Plan;
  readonly bundle: Bundle;
  /** A command that runs runc where it can see the container's root. */
  readonly runc: readonly string[];
  /** Runs a script in the bundle, and tells whether it succeeded. */
  run(script: string, args?: readonly string[]): Promise<boolean>;
}

/** The container must be frozen, and stays so. Throws if the dump is not whole, and leaves none. */
export async function dump(dumping: Dumping): Promise<void> {
  const { spec, credentials } = dumping.plan;
  const dir = spec.checkpoints?.by === "dump" ? spec.prepared?.checkpointDir : undefined;
  if (dir === undefined) throw new Error("it has no folder for a dump");
  if (spec.stdin) throw new Error("its client cannot be carried over");
  if (spec.mounts) throw new Error("its mounts cannot be carried over");
  if (spec.gpus.length > 0) throw new Error("its GPUs cannot be carried over");
  checkUser(credentials.uid);
  checkPrivate(dir);
  const empty = (): void => {
    for (const name of readdirSync(dir)) rmSync(join(dir, name), { recursive: true });
  };
  try {
    empty();
    await save(dumping, dir);
  } catch (error) {
    empty();
    throw error;
  }
}

async function save({ plan, bundle, runc, run }: Dumping, dir: string): Promise<void> {
  bundle.link("dump", dir);
  bundle.write("criu.conf", CRIU_OPTIONS);
  bundle.write("dump.log", "");
  if (!(await run(MEASURE))) throw new Error(bundle.lastProblem());
  const kib = Number(/^(\d+)\ttotal$/m.exec(readText(join(bundle.dir, "size")) ?? "")?.[1]);
  if (!(kib * 1024 <= MAX_CARRIED_BYTES)) {
    throw new Error(`its sandbox and /tmp hold more than ${MAX_CARRIED_BYTES / 2 ** 30} GiB`);
  }
  // Left running, so that nothing is lost if a later step fails.
  const options = ["--leave-running", "--image-path", dir, "--work-path", bundle.dir];
  if (!(await run('exec "$@"', [...runc, "checkpoint", ...options, bundle.name]))) {
    throw new Error(bundle.lastProblem("dump.log"));
  }
  if (!(await run(packing(plan.credentials)))) throw new Error(bundle.lastProblem());
  const { init, folders, nameFiles } = plan.mounts;
  if (init) copyFileSync(init, join(dir, "init"));
  // A restore treats these as folders too, so those of a restored container are listed already.
  const cgroups = plan.isRestored ? [] : cgroupMountPoints();
  const manifest: Manifest = {
    image: plan.spec.image,
    uid: plan.credentials.uid,
    hasInit: init !== undefined,
    folders: [...folders.map(({ destination }) => destination), ...cgroups],
    nameFiles: nameFiles.map(({ destination }) => destination),
  };
  writeFileSync(join(dir, MANIFEST), storedText(dumpFormat, manifest));
}

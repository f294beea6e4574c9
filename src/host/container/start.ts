/** Starts runc, which stays as the container's parent, relays its output and exits with its code. */
import { existsSync, openSync } from "node:fs";
import { join } from "node:path";
import type { ProcessSpec, UnpackedImage } from "../../protocol/process.ts";
import { gpuEditsFor } from "../gpus/cdi.ts";
import type { Launch } from "../launch/launcher.ts";
import { withinHardLimits } from "../launch/limits.ts";
import { outputsOf } from "../launch/outputs.ts";
import { closeAll } from "../launch/prepare.ts";
import type { Start } from "../launch/start.ts";
import { actAs } from "../launch/users.ts";
import { CannotStart } from "../system/errors.ts";
import { mayHang } from "../system/mounts.ts";
import type { Bundle } from "./bundle.ts";
import { bindsOf, configOf, type Mounts, nameFiles, type Plan } from "./config.ts";
import { cannotRestore, findDump, prepareRestore, unpacking } from "./dump.ts";
import { makeMountPoints } from "./mount-points.ts";
import { type ContainerProgram, checkedArgv, programOf } from "./program.ts";
import type { Tools } from "./tools.ts";
import { checkSources, mustEnterItself, pinning, userBindsOf } from "./user-mounts.ts";
import { type Bind, INIT, viewOf } from "./view.ts";

/**
 * The root is an overlay, which keeps the mount points off the image.
 * It is mounted in a namespace of runc's own, and so cannot outlive it, however it ends.
 */
const MOUNT = `
  mount -n -t tmpfs -o size=1m allot layers &&
  cp -Rp skeleton/upper skeleton/work layers &&
  mount -n -t overlay -o nosuid,nodev,lowerdir=image,upperdir=layers/upper,workdir=layers/work allot root`;

const ENTER = ["/bin/sh", "-c", 'cd "$0" && exec "$@"'];

const ROOT = { uid: 0, gid: 0, groups: [] };

export function imageOf({ image, prepared }: ProcessSpec): UnpackedImage {
  if (prepared?.image && existsSync(prepared.image.rootDir)) return prepared.image;
  throw new CannotStart("no-image", `the agent does not have the image ${image}`);
}

/** Fills the bundle. Descriptors that it opens are added to `opened`, for the caller to close. */
export function prepareContainer(
  spec: ProcessSpec,
  start: Start,
  { bundle, tools, cgroups }: { bundle: Bundle; tools: Tools; cgroups: readonly string[] },
  opened: number[],
): { plan: Plan; launch: Launch } {
  const { user, libc, workspace } = start;
  const { runc, unshare, criu } = tools;
  if (!runc || !unshare) throw noContainers(`${runc ? "unshare" : "runc"} is not installed`);
  const image = imageOf(spec);
  const credentials = user.other ?? ROOT;
  const dump = findDump(spec, credentials.uid);
  if (dump && !criu) throw cannotRestore("CRIU is not installed on the agent");
  bundle.make(user);
  bundle.link("image", image.rootDir);
  bundle.link("sandbox", workspace.sandbox);
  const gpus = gpuEditsFor(start.gpus);
  const own: Mounts = {
    driver: gpus?.binds,
    sandbox: workspace.sandbox,
    tmp: bundle.tmp,
    ...(dump
      ? prepareRestore(dump, foldersOf(spec), cgroups, bundle)
      : {
          init: tools.init,
          folders: foldersOf(spec).map((path) => ({ source: path, destination: path })),
          nameFiles: nameFiles(),
        }),
  };
  const mounts = { ...own, users: userBindsOf(spec, bindsOf(own), bundle) };
  const [script, { stdio, files }] = actAs(user, libc, () => {
    checkSources(spec);
    const outputs = outputsOf(spec, workspace.sandbox, start, opened);
    return [spec.script && workspace.writeScript(spec.script), outputs] as const;
  });
  const program = programOf(spec, image, script, start);
  const argv = dump ? program.argv : checkedAsUser(program, spec, mounts, start);
  makeMountPoints(join(bundle.dir, "skeleton/upper"), bindsOf(mounts));
  const withInit = (words: readonly string[]) => (mounts.init ? [INIT, "--", ...words] : words);
  const entering = mustEnterItself(program.cwd, image.rootDir, bindsOf(mounts))
    ? { ...program, cwd: "/", argv: withInit([...ENTER, program.cwd, ...argv]) }
    : undefined;
  const plan: Plan = {
    spec,
    program: { ...program, argv: withInit(argv) },
    entering,
    credentials,
    mounts,
    gpus,
    isRestored: dump !== undefined,
  };
  bundle.writeUnlisted("config.json", JSON.stringify(configOf(plan, bundle)));
  // With --keep, the cgroup is still there to be measured afterwards.
  const verb = dump
    ? ["restore", "--image-path", dump.dir, "--work-path", bundle.dir]
    : ["run", "--keep"];
  const pins = pinning(spec, credentials);
  const setUp = `{ ${dump ? `${unpacking(credentials)} &&` : pins.script} ${MOUNT}; } 2>log && exec "$@"`;
  const launch: Launch = {
    program: unshare,
    argv: [
      ...[unshare, "--mount", "--propagation", "slave", "/bin/sh", "-c", setUp, "sh"],
      ...[runc, ...bundle.runcOptions(), ...verb, "--pid-file", bundle.pidFile, bundle.name],
    ],
    env: new Map([...bundle.environment(dump && criu), ...pins.env]),
    cwd: bundle.dir,
    stdio,
    files: files && { ...files, opener: user.other },
    umask: spec.umask,
    // It inherits them from runc, as JavaScript's numbers cannot say "no limit" in its config.
    limits: withinHardLimits(spec.limits),
  };
  return { plan, launch };
}

/**
 * The user may swap what is in the sandbox while it is looked at, so the look has their permissions.
 * The image and /tmp lie in closed folders, and are reached through descriptors.
 */
export function checkedAsUser(
  program: ContainerProgram,
  spec: ProcessSpec,
  mounts: Mounts,
  { user, libc }: Start,
): readonly string[] {
  const opened: number[] = [];
  const through = (folder: string): string => {
    opened.push(openSync(folder, "r"));
    return `/proc/self/fd/${opened.at(-1)}/.`;
  };
  let isUnsafe = false;
  const beware = ({ pinned }: Bind, path: string): void => {
    isUnsafe ||= pinned !== undefined && mayHang(path);
    if (isUnsafe) throw new Error(`${path} may hang`);
  };
  try {
    const binds = bindsOf({ ...mounts, tmp: through(mounts.tmp) });
    const view = viewOf(through(imageOf(spec).rootDir), binds, beware);
    return actAs(user, libc, () => checkedArgv(program, spec, view));
  } catch (error) {
    // Then it is for the container to find out.
    if (isUnsafe) return program.argv;
    throw error;
  } finally {
    closeAll(opened);
  }
}

function foldersOf({ prepared, checkpoints }: ProcessSpec): string[] {
  const folders = new Set(prepared?.folders);
  if (prepared?.checkpointDir !== undefined) {
    if (checkpoints?.by === "dump") folders.delete(prepared.checkpointDir);
    else folders.add(prepared.checkpointDir);
  }
  return [...folders];
}

export function noContainers(problem: string): CannotStart {
  const message = `this agent cannot run containers, as ${problem}: see allot doctor on its machine`;
  return new CannotStart("spawn-failed", message);
}

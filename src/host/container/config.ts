/** A container's config.json, as the OCI runtime specification defines it. */

import { existsSync } from "node:fs";
import { basename } from "node:path";
import type { ProcessSpec } from "../../protocol/process.ts";
import type { GpuEdits } from "../gpus/cdi.ts";
import { findOwnCgroups } from "../isolation/own-cgroups.ts";
import { withinHardLimits } from "../launch/limits.ts";
import type { Credentials } from "../launch/users.ts";
import type { Bundle } from "./bundle.ts";
import type { ContainerProgram } from "./program.ts";
import { type Bind, INIT, SANDBOX } from "./view.ts";

/** Enough for root to run servers and package tools. Other users get none. */
const ROOT_CAPABILITIES = [
  ...["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE"],
  ...["SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "AUDIT_WRITE"],
].map((name) => `CAP_${name}`);

export const CGROUPS = "/sys/fs/cgroup";

const KERNEL_MOUNTS = [
  ["/proc", "proc", "nosuid,noexec,nodev"],
  ["/sys", "sysfs", "nosuid,noexec,nodev,ro"],
  // Runtimes such as Java's and Node's size their heaps by the limit that they find here.
  [CGROUPS, "cgroup", "nosuid,noexec,nodev,ro"],
  ["/dev", "tmpfs", "nosuid,mode=755,size=1m"],
  ["/dev/pts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620"],
  ["/dev/shm", "tmpfs", "nosuid,nodev,mode=1777"],
].map(([destination, type, options]) => ({
  destination,
  type,
  source: type,
  options: options?.split(","),
}));

const HIDDEN = ["/proc/kcore", "/proc/keys", "/proc/timer_list", "/proc/acpi", "/sys/firmware"];
const READ_ONLY = ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs"];

/** The network is the machine's, so its names are too. */
export function nameFiles(): Bind[] {
  const present = ["/etc/hosts", "/etc/resolv.conf"].filter((path) => existsSync(path));
  return present.map((path) => ({ source: path, destination: path, isReadOnly: true }));
}

/** In version 1, where runc binds the container's part of each hierarchy. */
export function cgroupMountPoints(): string[] {
  const own = findOwnCgroups();
  if (!own.has("memory")) return [];
  return [...new Set(Array.from(own.values(), ({ mount }) => `${CGROUPS}/${basename(mount)}`))];
}

/** What a container sees of the machine, besides its image. */
export interface Mounts {
  readonly sandbox: string;
  readonly tmp: string;
  readonly init: string | undefined;
  readonly folders: readonly Bind[];
  readonly nameFiles: readonly Bind[];
  /** The libraries and programs of the GPUs' driver. */
  readonly driver?: readonly Bind[] | undefined;
  readonly users?: readonly Bind[];
}

/** Later ones lie over earlier ones. */
export function bindsOf({
  sandbox,
  tmp,
  init,
  folders,
  nameFiles,
  driver = [],
  users = [],
}: Mounts): Bind[] {
  return [
    { source: tmp, destination: "/tmp" },
    { source: sandbox, destination: SANDBOX },
    ...(init === undefined ? [] : [{ source: init, destination: INIT, isReadOnly: true }]),
    ...folders,
    ...nameFiles,
    ...driver,
    ...users,
  ];
}

export interface Plan {
  readonly spec: ProcessSpec;
  readonly program: ContainerProgram;
  readonly credentials: Credentials;
  readonly mounts: Mounts;
  readonly isRestored: boolean;
  readonly gpus?: GpuEdits | undefined;
  /** How its first process starts, where runc must not be given the working directory. */
  readonly entering?: ContainerProgram | undefined;
}

/** Of the container's first process, and of each that joins it. */
export function processOf({ spec, program, credentials, gpus }: Plan): object {
  const { uid, gid, groups } = credentials;
  const capabilities = uid === 0 ? ROOT_CAPABILITIES : [];
  const size = spec.stdin?.terminal;
  return {
    terminal: size !== undefined,
    consoleSize: size && { height: size.rows, width: size.columns },
    user: { uid, gid, additionalGids: [...groups, ...(gpus?.groups ?? [])], umask: spec.umask },
    // The other limits are inherited, but Go raises this one in runc.
    rlimits: withinHardLimits(spec.limits)?.flatMap(({ name, soft, hard }) =>
      name === "nofile" ? { type: "RLIMIT_NOFILE", soft, hard } : [],
    ),
    args: program.argv,
    // Of two with one name, runc keeps the later.
    env: [...Array.from(program.env, ([name, value]) => `${name}=${value}`), ...(gpus?.env ?? [])],
    cwd: program.cwd,
    capabilities: { bounding: capabilities, effective: capabilities, permitted: capabilities },
    noNewPrivileges: true,
  };
}

export function configOf(plan: Plan, bundle: Bundle): object {
  const { mounts, isRestored, gpus } = plan;
  const devices = (gpus?.devices ?? []).map((file) => ({ ...file, type: "c", fileMode: 0o666 }));
  // Version 2 has one hierarchy, and a namespace makes the container's cgroup its root.
  const namespaces = ["pid", "mount", "ipc", ...(cgroupMountPoints().length > 0 ? [] : ["cgroup"])];
  return {
    ociVersion: "1.0.2",
    root: { path: bundle.root, readonly: true },
    process: processOf({ ...plan, program: plan.entering ?? plan.program }),
    mounts: [
      // In a restore, runc would put its own cgroups there.
      ...KERNEL_MOUNTS.filter(({ destination }) => !isRestored || destination !== CGROUPS),
      ...bindsOf(mounts).map(mountOf),
    ],
    hooks: gpus?.hooks,
    annotations: { "org.criu.config": bundle.criuOptions },
    linux: {
      namespaces: namespaces.map((type) => ({ type })),
      // The cgroup is there already, with its limits.
      cgroupsPath: bundle.name,
      devices,
      resources: {
        devices: devices.map(({ type, major, minor }) => ({
          allow: true,
          type,
          major,
          minor,
          access: "rw",
        })),
      },
      maskedPaths: HIDDEN,
      readonlyPaths: READ_ONLY,
    },
  };
}

function mountOf({ source, destination, isReadOnly, pinned }: Bind): object {
  const own = ["bind", "private", "nosuid", "nodev", isReadOnly ? "ro" : "rw"];
  // With any more, runc would mount it again, and drop the flags that it has on the machine.
  const users = ["rbind", ...(isReadOnly ? ["ro", "rro"] : [])];
  return { destination, type: "bind", source: pinned ?? source, options: pinned ? users : own };
}

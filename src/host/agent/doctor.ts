/** Which optional features this machine supports, and how to get the others. */

import { describeModels } from "../../protocol/gpus.ts";
import { findObstacles } from "../container/features.ts";
import { findTools, type Tools, whyOnlyRootIsDumped } from "../container/tools.ts";
import { statedGpus, takeInventory } from "../gpus/inventory.ts";
import { surveyGpus } from "../gpus/nvidia-smi.ts";
import { obtainCgroup } from "../isolation/obtain-cgroup.ts";
import { findHierarchy, findOwnCgroups } from "../isolation/own-cgroups.ts";
import { cloneLauncher } from "../launch/clone.ts";
import { findSystemProgram } from "../launch/command.ts";
import { ownUser } from "../launch/users.ts";
import { loadLibc } from "../system/libc.ts";

export interface HostCheck {
  readonly feature: string;
  readonly available: boolean;
  readonly detail: string;
  /** Null if it is available. */
  readonly remedy: string | null;
}

const GET_CRIU = "install CRIU 4 (Debian 13 has it) or give its path in ALLOT_CRIU";
const GET_KOFFI =
  "install allot with koffi, on x86-64 or arm64 Linux with glibc 2.29 or later, or musl";

export async function checkHost(): Promise<HostCheck[]> {
  // As an agent that was started from here would.
  await obtainCgroup();
  return [
    checkCgroups(),
    checkLauncher(),
    checkTerminals(),
    checkUsers(),
    await checkGpus(),
    ...(await checkContainers()),
  ];
}

function check(feature: string, detail: string, remedy: string | null = null): HostCheck {
  return { feature, available: remedy === null, detail, remedy };
}

function checkCgroups(): HostCheck {
  const hierarchy = findHierarchy();
  if (!("obstacle" in hierarchy)) {
    return check("cgroups", `${hierarchy.isolation}: tasks are limited, measured and contained`);
  }
  return check(
    "cgroups",
    `${hierarchy.obstacle}; memory is limited by sampling, and tasks have no CPU weight or measurements`,
    "run allot as root or, with cgroup v2, from a login session of systemd's; make a container privileged",
  );
}

function canClone(): boolean {
  const libc = loadLibc();
  return libc !== undefined && cloneLauncher(libc) !== undefined;
}

function checkLauncher(): HostCheck {
  if (canClone()) return check("fast-launch", "tasks start through clone");
  const detail = findSystemProgram("setsid")
    ? "tasks start through child_process and a shell, which is slower"
    : "no task can start, as the slower launcher needs setsid (util-linux)";
  return check("fast-launch", detail, GET_KOFFI);
}

function checkTerminals(): HostCheck {
  if (canClone()) return check("terminals", "allot shell gets a pseudo-terminal");
  const detail =
    "without the fast launcher, allot shell fails here; allot run --interactive still works";
  return check("terminals", detail, GET_KOFFI);
}

function checkUsers(): HostCheck {
  const own = `only the tasks of ${ownUser().name} run as their own user`;
  if (process.geteuid?.() !== 0) return check("users", own, "run the agent as root");
  if (!canClone() && !findSystemProgram("setpriv"))
    return check("users", own, "install setpriv (util-linux)");
  return check("users", "each task runs as its own Unix user");
}

async function checkGpus(): Promise<HostCheck> {
  const survey = await surveyGpus();
  const gpus = statedGpus(takeInventory(survey, {}), survey);
  const problem = gpus.find((gpu) => gpu.problem)?.problem ?? survey?.complaints[0];
  if (gpus.length === 0 || problem !== undefined) {
    const remedy = "if there is one, check nvidia-smi and CUDA_VISIBLE_DEVICES, or give --gpus";
    return check("gpus", problem ?? "no NVIDIA GPU was found", remedy);
  }
  const hierarchy = findHierarchy(findOwnCgroups(), true);
  if (!("obstacle" in hierarchy) && hierarchy.canCloseDevices())
    return check("gpus", `${describeModels(gpus)}; a task can open only its own`);
  const detail = `${describeModels(gpus)}; a task outside a container can open any`;
  return check("gpus", detail, "run the agent as root, with cgroups and koffi");
}

/** Only the steps that are still to be taken. */
function remedyForContainers({ runc }: Tools): string {
  const steps = [
    !runc && "install runc",
    process.geteuid?.() !== 0
      ? "run the agent as root"
      : "obstacle" in findHierarchy() && "get cgroups, as above",
  ].filter(Boolean);
  return (
    steps.join(", and ") ||
    "let root make namespaces and mounts; in a container, make that privileged"
  );
}

function remedyForDumps({ criu }: Tools, haveContainers: boolean): string {
  const steps = [!haveContainers && "get containers to run", !criu && GET_CRIU].filter(Boolean);
  return (
    steps.join(", and ") || `see what ${criu} check says of this kernel, and use CRIU 4 or later`
  );
}

async function checkContainers(): Promise<HostCheck[]> {
  const tools = findTools();
  const { containers, dumps } = await findObstacles({ tools, afresh: true });
  const why = whyOnlyRootIsDumped();
  const whose = why ? `; only root's can be, as ${why}` : "";
  return [
    containers === null
      ? check("containers", `a trial container ran through ${tools.runc}`)
      : check("containers", containers, remedyForContainers(tools)),
    tools.init
      ? check("container-init", `${tools.init} is PID 1 in containers`)
      : check(
          "container-init",
          "a container's program is PID 1, which ignores Ctrl-C unless it has a handler",
          "install tini or catatonit",
        ),
    dumps === null
      ? check("dumps", `a trial container was checkpointed and restored by ${tools.criu}${whose}`)
      : check("dumps", dumps, remedyForDumps(tools, containers === null)),
  ];
}

/** The layer that gives custom executors and spawned schedulers a socket, and relays it to the bus. */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { type Access, schedulerAccess, workerAccess } from "../../frameworks/library/access.ts";
import { ownerOf } from "../../frameworks/library/ids.ts";
import type { ProcessSpec } from "../../protocol/process.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Bus, Host } from "../../runtime/ports.ts";
import { PRIVATE_FILE } from "../folder/layout.ts";
import { createUserFinder } from "../launch/users.ts";
import { withLayer } from "../layers/layer.ts";
import { giveTo, sharing, TaskFolders } from "../layers/task-folders.ts";
import { CannotStart } from "../system/errors.ts";
import { createNodeFinder } from "./node.ts";
import { onFrames, sendFrame, shortPathTo } from "./stream.ts";

interface AttachOptions {
  readonly bus: Bus;
  readonly agentId: string;
  /** The agent's folder. */
  readonly dir: string;
  readonly log: Logger;
  readonly anyUser?: boolean | undefined;
}

export function withAttachments(inner: Host, options: AttachOptions): Host {
  const folders = new TaskFolders(options.dir, "sockets");
  const findUser = createUserFinder(options.anyUser ?? false);
  const findNode = createNodeFinder(options.dir);
  return withLayer(inner, {
    concerns: ({ attach }) => attach !== undefined,
    async prepare(spec, { signal }) {
      // It stands for a task inside an executor: it holds resources until it is ended.
      if (isPlace(spec)) return once(signal, "abort").then(() => spec);
      const { access, who } = admit(spec, options.agentId);
      const user = findUser(spec.user);
      // The folder stays ours, so that the task cannot put a link where the socket is expected.
      const folder = folders.make(spec);
      const path = join(folder, "socket");
      await relay(path, access, signal, options);
      giveTo(user, path, PRIVATE_FILE);
      folders.open(spec);
      const env = { ALLOT_SOCKET: path, ALLOT_NODE: await findNode(user) };
      return sharing(spec, folder, { ...env, ALLOT_ATTACH: JSON.stringify(who) });
    },
    release: (spec) => void (isPlace(spec) || folders.remove(spec)),
  });
}

function isPlace({ command, script }: ProcessSpec): boolean {
  return command.length === 0 && script === undefined;
}

/** `who` tells the task who it is. */
function admit(
  { attach, framework, task, user }: ProcessSpec,
  agentId: string,
): { access: Access; who: object } {
  if (attach?.as !== "framework") {
    return { access: workerAccess(agentId, framework, task), who: { framework, task } };
  }
  if (ownerOf(attach.framework) !== user) {
    throw new CannotStart("spawn-failed", `${user} does not own the framework ${attach.framework}`);
  }
  const roles = attach.role === undefined ? [] : [attach.role];
  const identity = { framework: attach.framework, user, admin: false, roles };
  const instance = randomBytes(8).toString("hex");
  return { access: schedulerAccess(identity, instance), who: { identity, instance } };
}

/** Serves one connection at a time, until `signal` aborts. */
async function relay(
  path: string,
  access: Access,
  signal: AbortSignal,
  { bus, log }: AttachOptions,
): Promise<void> {
  let current: Socket | undefined;
  const server = createServer((socket) => {
    current?.destroy();
    current = socket;
    socket.on("error", (error: NodeJS.ErrnoException) => {
      if (error.code) return;
      log.warn({ address: access.address, problem: error.message }, "closed a task's socket");
    });
    onFrames(socket, (to, payload) => {
      const passed = access.pass(to, payload);
      if (typeof passed === "string") socket.destroy(new Error(passed));
      else bus.publish(to, access.address, passed);
    });
  });
  const short = shortPathTo(path);
  const stops = access.groups.map((group) =>
    bus.subscribe(group, (from, payload) => {
      if (current && access.hears(from)) sendFrame(current, from, payload);
    }),
  );
  signal.addEventListener("abort", () => {
    for (const stop of stops) stop();
    current?.destroy();
    // Closing unlinks the socket by its short path.
    server.close(short.close);
  });
  await once(server.listen({ path: short.path, exclusive: true }), "listening", { signal });
  server.on("error", (error) =>
    log.warn({ problem: error.message }, "cannot accept a task's call"),
  );
}

/**
 * The layer that keeps files from a task's sandbox. It holds back the news that the task is gone
 * until they are stored, so a task that has ended has its results, or has failed.
 */
import { existsSync, opendirSync } from "node:fs";
import { PassThrough } from "node:stream";
import PQueue from "p-queue";
import type { Input } from "../../actors/actor.ts";
import { resultName } from "../../files/names.ts";
import { globToRegex } from "../../protocol/glob.ts";
import { CHECKPOINTED, isFailedStart, type ProcessSpec } from "../../protocol/process.ts";
import { keyOf } from "../../protocol/slot.ts";
import { MAX_TIMER_MS } from "../../protocol/time.ts";
import { messageOf } from "../../runtime/log.ts";
import type { Host } from "../../runtime/ports.ts";
import { layoutOf, nameOfTask } from "../folder/layout.ts";
import { createUserFinder, type User } from "../launch/users.ts";
import { runAs } from "../layers/checkpoint-tar.ts";
import { persist, type StoreClient, StoreRefused } from "./store-client.ts";

const UPLOADS_AT_ONCE = 4;
/** Even with no grace, small files are kept. */
const MIN_HURRY_MS = 2000;

/**
 * Neither program follows a link, and both run as the user. tar is told of a failure of `find` by a
 * name that no file has. A folder that cannot be read may hold a match, and so counts as one.
 */
const ARCHIVE = `
  { find . -regextype posix-extended -mindepth 1 -regex "$1" -prune -print0 || printf '/dev/null/x\\0'; } |
  exec tar -c -f - -b 1 --numeric-owner --hard-dereference --null -T -`;

interface CollectingOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly store: StoreClient;
  readonly anyUser?: boolean | undefined;
}

interface Collected {
  readonly process: ProcessSpec;
  readonly ending: AbortController;
  /** False if it never started, or is to go on from a checkpoint. */
  hasResults: boolean;
  /** Once it has been told to stop: how long its files may take. */
  hurryMs?: number;
  isGone?: boolean;
  timer?: NodeJS.Timeout;
}

export function withCollectedFiles(inner: Host, { dir, store, anyUser }: CollectingOptions): Host {
  const layout = layoutOf(dir);
  const findUser = createUserFinder(anyUser ?? false);
  const tasks = new Map<string, Collected>();
  const uploads = new PQueue({ concurrency: UPLOADS_AT_ONCE });
  let deliver: (input: Input) => void = () => {};

  function startHurry(task: Collected): void {
    if (!task.isGone || task.hurryMs === undefined) return;
    const late = (): void => task.ending.abort(new Error("the task was stopped meanwhile"));
    task.timer ??= setTimeout(late, Math.min(Math.max(task.hurryMs, MIN_HURRY_MS), MAX_TIMER_MS));
  }

  async function keep(task: Collected, gone: Extract<Input, { type: "gone" }>): Promise<void> {
    const { process, ending } = task;
    const { signal } = ending;
    const sandbox = process.prepared?.sandbox ?? `${layout.sandboxes}/${nameOfTask(process)}`;
    task.isGone = true;
    startHurry(task);
    let notKept: string | undefined;
    try {
      const user = findUser(process.user);
      // Asked at once, as an empty sandbox passes to the next task.
      const tar = isEmpty(sandbox) ? () => [] : () => archiveOf(process, sandbox, user, signal);
      const put = () => store.put(nameOf(process), tar(), signal);
      await persist(() => uploads.add(put, { signal }), signal);
    } catch (error) {
      const problem = messageOf(signal.aborted ? signal.reason : error);
      notKept = `the files of its sandbox ${sandbox} could not be kept: ${problem}`;
    }
    clearTimeout(task.timer);
    tasks.delete(keyOf(process.framework, process.task));
    deliver({ ...gone, notKept });
  }

  function observe(input: Input): void {
    const isEnd = tasks.size > 0 && (input.type === "exited" || input.type === "gone");
    const task = isEnd ? tasks.get(keyOf(input.framework, input.task)) : undefined;
    if (task && input.type === "exited") {
      const isSaved = task.process.checkpoints && input.exit.exitCode === CHECKPOINTED;
      task.hasResults = !isFailedStart(input.exit.reason) && !isSaved;
    } else if (task && input.type === "gone") {
      if (task.hasResults) return void keep(task, input);
      tasks.delete(keyOf(input.framework, input.task));
    }
    deliver(input);
  }

  return {
    attach(to) {
      deliver = to;
      inner.attach(observe);
    },
    perform(effect) {
      if (effect.type === "hurry") {
        const task = tasks.get(keyOf(effect.framework, effect.task));
        if (task) startHurry(Object.assign(task, { hurryMs: effect.withinMs }));
        return;
      }
      if (effect.type === "spawn" && effect.process.collect) {
        const { process } = effect;
        const task = { process, ending: new AbortController(), hasResults: false };
        tasks.set(keyOf(process.framework, process.task), task);
      }
      inner.perform(effect);
    },
    close() {
      deliver = () => {};
      for (const { ending } of tasks.values()) ending.abort();
      return inner.close();
    },
  };
}

function isEmpty(folder: string): boolean {
  if (!existsSync(folder)) return true;
  const entries = opendirSync(folder);
  try {
    return entries.readSync() === null;
  } finally {
    entries.closeSync();
  }
}

function nameOf({ user, env, sharedEnv }: ProcessSpec): string {
  const {
    ALLOT_JOB_ID: job = "",
    ALLOT_COMPONENT: component = "",
    ALLOT_TASK_INDEX: index,
  } = { ...sharedEnv, ...env };
  return resultName({ user, job, component, index: Number(index) });
}

/** Ends well only if all of it could be read, so that a part is never stored as the whole. */
async function* archiveOf(
  { collect = [] }: ProcessSpec,
  sandbox: string,
  user: User,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const checkThere = (): void => {
    if (!existsSync(sandbox)) throw new StoreRefused("the sandbox was removed to make room");
  };
  checkThere();
  const regex = `\\./(${collect.map(globToRegex).join("|")})`;
  const { child, done } = runAs(user, ["sh", "-c", ARCHIVE, "sh", regex], sandbox, signal);
  // Node throws away what a child has written if nobody is reading when it exits.
  const output = child.stdout.pipe(new PassThrough());
  try {
    yield* output;
    await done.catch((error: unknown) => {
      throw new StoreRefused(messageOf(error).split("\n")[0]);
    });
    checkThere();
  } finally {
    // Which ends tar, if it has more to write.
    child.stdout.destroy();
  }
}

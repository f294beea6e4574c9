/** The program of a function pool's worker: a custom executor that makes one call at a time. */
import { setImmediate as nextTurn } from "node:timers/promises";
import {
  type Answer,
  type FromFunctions,
  MAX_BATCH_BYTES,
  MAX_CALL_BYTES,
  RETURNED,
  type RemoteFailure,
  THREW,
  type ToFunctions,
  UNSTARTED,
} from "../../frameworks/functions/messages.ts";
import type { Executor } from "../../frameworks/library/types.ts";
import { packValue, unpackValue } from "../../frameworks/library/values.ts";
import { loadModule } from "./task.ts";
import { runWorker } from "./worker.ts";

/** Answers wait this long for company, and the worker goes this long without reading its socket. */
const SLICE_MS = 3;
/** A call that has waited this long could have run elsewhere, so the queue goes back. */
const MAX_QUEUED_MS = 100;

interface QueuedCall {
  readonly id: number;
  readonly name: string;
  readonly args: Uint8Array;
  readonly queuedAtMs: number;
}

/** The `this` of a call. Few functions look at it, so the signal is made when one does. */
class CallContext {
  #controller: AbortController | undefined;

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  static abort(context: CallContext): void {
    context.#controller ??= new AbortController();
    context.#controller.abort();
  }
}

let module: Record<string, unknown>;
let executor: Executor;
const queue = new Map<number, QueuedCall>();
let answers: Answer[] = [];
let answerBytes = 0;
let current: { id: number; context: CallContext } | undefined;
let working: Promise<void> | undefined;
let isLeaving = false;

function say(message: FromFunctions): void {
  executor.send(message);
}

function flush(): void {
  if (answers.length > 0) say(["answers", answers]);
  answers = [];
  answerBytes = 0;
}

function giveBack(ids: Iterable<number>): void {
  for (const id of ids) if (queue.delete(id)) answers.push([id, UNSTARTED, new Uint8Array(0), 0]);
}

function invoke({ name, args }: QueuedCall, context: CallContext): unknown {
  const target = module[name];
  if (typeof target === "function") return target.apply(context, unpackValue(args));
  const known = Object.keys(module).filter((key) => typeof module[key] === "function");
  throw new TypeError(`the module exports no function ${name}; it has: ${known.join(", ")}`);
}

function describe(error: unknown): RemoteFailure {
  if (!(error instanceof Error)) return { name: "Error", message: String(error) };
  const { name, message, stack, code } = error as NodeJS.ErrnoException;
  const isPlain = typeof code === "string" || typeof code === "number";
  return { name: `${name}`, message: `${message}`, stack, code: isPlain ? code : undefined };
}

/** While a call waits, the answers before it go out, and the calls behind it go back in time. */
async function outcomeOf(result: PromiseLike<unknown>): Promise<unknown> {
  const timers = [
    setTimeout(flush, SLICE_MS),
    setTimeout(() => {
      giveBack(queue.keys());
      flush();
    }, MAX_QUEUED_MS),
  ];
  try {
    return await result;
  } finally {
    timers.forEach(clearTimeout);
  }
}

async function work(): Promise<void> {
  let nowMs = performance.now();
  let sliceEndMs = nowMs + SLICE_MS;
  for (const call of queue.values()) {
    if (nowMs - call.queuedAtMs > MAX_QUEUED_MS) {
      giveBack(queue.keys());
      break;
    }
    queue.delete(call.id);
    current = { id: call.id, context: new CallContext() };
    let [kind, bytes]: [Answer[1], Uint8Array | undefined] = [RETURNED, undefined];
    try {
      let result = invoke(call, current.context) as PromiseLike<unknown> | undefined;
      if (typeof result?.then === "function") result = (await outcomeOf(result)) as undefined;
      bytes = packValue(result, MAX_CALL_BYTES);
    } catch (error) {
      [kind, bytes] = [THREW, packValue(describe(error))];
    }
    current = undefined;
    const startMs = nowMs;
    nowMs = performance.now();
    answers.push([call.id, kind, bytes, nowMs - startMs]);
    answerBytes += bytes.length;
    if (queue.size === 0 || (nowMs < sliceEndMs && answerBytes < MAX_BATCH_BYTES)) continue;
    flush();
    await nextTurn();
    nowMs = performance.now();
    sliceEndMs = nowMs + SLICE_MS;
  }
  flush();
}

function keepWorking(): void {
  working ??= work().then(() => {
    working = undefined;
    if (queue.size > 0) keepWorking();
  });
}

function receive(message: ToFunctions): void {
  if (message[0] === "abort") {
    if (current?.id === message[1]) CallContext.abort(current.context);
    giveBack([message[1]]);
    flush();
  } else if (!isLeaving) {
    const queuedAtMs = performance.now();
    for (const [id, name, args] of message[1]) queue.set(id, { id, name, args, queuedAtMs });
    keepWorking();
  }
}

runWorker(async () => ({
  async started(own) {
    executor = own;
    module = await loadModule();
    say(["ready"]);
  },
  message: (message) => receive(message as ToFunctions),
  async stopping() {
    isLeaving = true;
    giveBack(queue.keys());
    flush();
    await working;
    say(["left"]);
  },
}));

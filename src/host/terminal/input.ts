/** Passes clients' input to their tasks, and notices a client that has gone. */
import { setTimeout as sleep } from "node:timers/promises";
import { address } from "../../protocol/address.ts";
import type { ProcessExit } from "../../protocol/process.ts";
import { type RequestOf, refusal } from "../../protocol/requests.ts";
import { backOffMs } from "../../protocol/time.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Bus } from "../../runtime/ports.ts";
import { serveRequests } from "../../runtime/requests.ts";
import { nameOfTask } from "../folder/layout.ts";
import type { Channel } from "./channel.ts";

export interface ClientLimits {
  /** A task whose client has sent nothing for this long is hung up. */
  readonly silenceMs: number;
  /** From then until it is killed. */
  readonly hangUpGraceMs: number;
}

const CLIENT_LIMITS: ClientLimits = { silenceMs: 60_000, hangUpGraceMs: 5000 };

/** A request waits this long for room, so that a client which repeats it at once does not spin. */
const MAX_WAIT_MS = 200;
const MAX_POLL_MS = 20;

type Write = Pick<RequestOf<"writeInput">, "offset" | "bytes" | "isLast" | "size" | "shown">;

/** The input of one task. */
export class TaskInput {
  readonly channel: Channel;
  offset = 0;
  readonly #isListening: () => boolean;
  readonly #limits: ClientLimits;
  #heardAtMs = performance.now();
  #hungUpAtMs: number | undefined;
  #end: "open" | "due" | "sent" = "open";

  constructor(channel: Channel, isListening: () => boolean, limits = CLIENT_LIMITS) {
    this.channel = channel;
    this.#isListening = isListening;
    this.#limits = limits;
  }

  hear({ size, shown }: Write): void {
    this.#heardAtMs = performance.now();
    if (size) this.channel.resize(size);
    this.channel.pace?.(shown);
  }

  /** Returns false if the request could get further by waiting. */
  take({ offset, bytes, isLast }: Write): boolean {
    // After a gap, the answer tells the client where to go on from.
    if (this.#end === "due") this.#flush();
    if (this.#end !== "open" || offset > this.offset) return true;
    const fresh = bytes.subarray(this.offset - offset);
    if (fresh.length > 0 && this.#isListening()) this.offset += this.channel.write(fresh);
    if (this.offset < offset + bytes.length) return false;
    if (isLast) this.#end = "due";
    this.#flush();
    return true;
  }

  tick(send: (signal: "SIGHUP" | "SIGKILL") => void): void {
    const nowMs = performance.now();
    if (this.#hungUpAtMs !== undefined) {
      if (nowMs - this.#hungUpAtMs >= this.#limits.hangUpGraceMs) send("SIGKILL");
    } else if (nowMs - this.#heardAtMs >= this.#limits.silenceMs) {
      this.#hungUpAtMs = nowMs;
      // The signal comes first, so that no program takes the end of its input for a proper one.
      send("SIGHUP");
      this.channel.close();
    } else this.#flush();
  }

  explain(exit: ProcessExit): ProcessExit {
    if (this.#hungUpAtMs === undefined) return exit;
    const seconds = this.#limits.silenceMs / 1000;
    const message = `it was hung up, as its client had sent nothing for ${seconds} s`;
    // A program may exit with 0 on a hang-up, but it has not succeeded.
    return { reason: "client-gone", exitCode: exit.exitCode || 129, message };
  }

  /** No answer can say "all but the end", so an end that found no room is ours to repeat. */
  #flush(): void {
    if (this.#end === "due" && this.#isListening() && this.channel.end()) this.#end = "sent";
  }
}

/** Waits a little for the input to be there and to have room. Returns how much it has taken in all. */
export async function feed(
  find: () => TaskInput | undefined,
  request: Write,
  signal: AbortSignal,
): Promise<number> {
  const untilMs = performance.now() + MAX_WAIT_MS;
  let input: TaskInput | undefined;
  for (let polls = 0; !signal.aborted; polls++) {
    if (input === undefined) {
      input = find();
      input?.hear(request);
    }
    const before = input?.offset;
    if (input?.take(request) || performance.now() >= untilMs) break;
    if (input?.offset !== before) polls = 0;
    await sleep(backOffMs(polls, 1, MAX_POLL_MS));
  }
  return input?.offset ?? 0;
}

export interface InputAddress {
  readonly bus: Bus;
  readonly agentId: string;
}

/** `inputOf` takes a task's name. Returns a function that stops serving. */
export function serveInput(
  { bus, agentId }: InputAddress,
  inputOf: (name: string) => TaskInput | undefined,
  log: Logger,
): () => void {
  return serveRequests(
    bus,
    address("input", agentId),
    async (request, { signal }) =>
      request.type === "writeInput"
        ? { result: { offset: await feed(() => inputOf(nameOfTask(request)), request, signal) } }
        : refusal("invalid", `an executor does not answer ${request.type}`),
    log,
  );
}

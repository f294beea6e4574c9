/** The routes for the steps of one job, typed. `Step` in step.ts puts them together. */
import type { ClaimRequest, Places, StartRequest, StepEventPage, StepState } from "../api/steps.ts";
import type { TerminalSize } from "../api/wire.ts";
import type { ApiRequest, Transport } from "./transport.ts";

/** Short, so that a gateway that hangs is soon left. */
const WAIT_MS = 15_000;

/** One task's part of a step. */
export interface PartName {
  readonly step: string;
  readonly place: string;
}

export interface RankInput extends Partial<TerminalSize> {
  rank: number;
  stream: "stdin" | "socket";
  offset: number;
  last: boolean;
}

type Signal = AbortSignal | undefined;

export class StepRoutes {
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, jobPath: string) {
    this.#transport = transport;
    this.#path = `${jobPath}/steps`;
  }

  /** In order of component and index. */
  places(
    filter: { component?: string | undefined; task?: number | undefined } = {},
    signal?: AbortSignal,
  ): Promise<Places> {
    return this.#call("GET", "/places", filter, { signal });
  }

  claim(part: PartName, body: ClaimRequest, waits: boolean, signal: Signal): Promise<StepState> {
    const query = { ...part, wait: waits ? `${WAIT_MS}ms` : undefined };
    return this.#call("POST", "/claim", query, { body, waitMs: waits ? WAIT_MS : 0, signal });
  }

  start(part: PartName, body: StartRequest, signal: Signal): Promise<StepState> {
    return this.#call("POST", "", part, { body, signal });
  }

  keep(part: PartName, signal: Signal): Promise<StepState> {
    return this.#call("GET", "", part, { signal });
  }

  read(part: PartName, cursor: number, signal: Signal): Promise<StepEventPage> {
    const query = { ...part, cursor, wait: `${WAIT_MS}ms` };
    return this.#call("GET", "/output", query, { waitMs: WAIT_MS, signal });
  }

  write(part: PartName, input: RankInput, body: Uint8Array, signal: Signal) {
    return this.#call<{ offset: number }>(
      "POST",
      "/input",
      { ...part, ...input },
      { body, signal },
    );
  }

  signal(part: PartName, body: { signal: string; serial: number }, signal: Signal) {
    return this.#call<StepState>("POST", "/signal", part, { body, signal });
  }

  stop(part: PartName, signal: Signal): Promise<StepState> {
    return this.#call("POST", "/stop", part, { signal });
  }

  close(part: PartName, signal: Signal): Promise<StepState> {
    return this.#call("DELETE", "", part, { signal });
  }

  #call<Result>(
    method: ApiRequest["method"],
    tail: string,
    query: object,
    rest: Pick<ApiRequest, "body" | "waitMs" | "signal">,
  ): Promise<Result> {
    return this.#transport.json({ method, path: this.#path + tail, query, ...rest });
  }
}

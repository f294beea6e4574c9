import type { Results } from "../../src/protocol/requests.ts";
import type { Asking, ClusterRequestType } from "../../src/simulator/client.ts";
import type { SimulatedCluster } from "../../src/simulator/cluster.ts";
import type { Checker, Invariant } from "./checker.ts";

/** In virtual time, once the faults have ended. The largest workload, run in series, takes less. */
export const MAX_FINISH_MS = 900_000;
export const MAX_SETTLE_MS = 60_000;
/** A user whose request is refused for lack of room tries again this much later. */
const PATIENCE_MS = 700;
const FIRST_POLL_MS = 250;
const MAX_POLL_MS = 4000;

/** All who make requests: they act later, ask until they are answered, and wait. */
export class Users {
  readonly #cluster: SimulatedCluster;
  readonly #checker: Checker;
  #unfinished = 0;

  constructor(cluster: SimulatedCluster, checker: Checker) {
    this.#cluster = cluster;
    this.#checker = checker;
  }

  after(delayMs: number, action: () => void): void {
    this.#unfinished++;
    this.#cluster.agenda.after(delayMs, () => {
      this.#unfinished--;
      action();
    });
  }

  send<Type extends ClusterRequestType>(
    request: Asking<Type>,
    onResult: (result: Results[Type]) => void = () => {},
  ): void {
    this.#unfinished++;
    this.#cluster.client.send<Type>(request, (answer) => {
      this.#unfinished--;
      if ("result" in answer) {
        onResult(answer.result);
      } else if (answer.refusal.code === "full") {
        this.after(PATIENCE_MS, () => this.send<Type>(request, onResult));
      } else if (answer.refusal.code !== "conflict") {
        this.#checker.sawRefusal(request.type, answer.refusal);
      }
    });
  }

  /** Runs until everything that was planned has been asked and answered. */
  awaitAnswers(): void {
    if (this.#cluster.tryUntil(() => this.#unfinished === 0, MAX_SETTLE_MS)) return;
    const types = this.#cluster.client.unanswered.map((request) => request.type);
    this.#checker.fail("work-finishes", `requests still go unanswered or are refused: ${types}`);
  }

  /** Runs until there is nothing to complain of. What is left at the limit breaks the invariant. */
  expect(invariant: Invariant, limitMs: number, complain: () => string[]): void {
    const endMs = this.#cluster.nowMs + limitMs;
    for (let pauseMs = FIRST_POLL_MS; !this.#checker.violation; ) {
      const complaints = complain();
      if (complaints.length === 0) return;
      if (this.#cluster.nowMs >= endMs) return this.#checker.fail(invariant, complaints.join("; "));
      this.#cluster.runFor(pauseMs);
      pauseMs = Math.min(2 * pauseMs, MAX_POLL_MS);
    }
  }
}

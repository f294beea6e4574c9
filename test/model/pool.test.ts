/**
 * A function pool holds closures, so its states cannot be copied. This search replays each path
 * from the start instead, on the real pool with a stand-in for its driver and its workers.
 */
import { expect, onTestFinished, test } from "vitest";
import { RETURNED } from "../../src/frameworks/functions/messages.ts";
import { Pool } from "../../src/frameworks/functions/pool.ts";
import { workerChart } from "../../src/statecharts/worker.ts";

class Run {
  workers = new Map();
  timers = [];
  calls = [];
  demanded = 0;

  constructor({ workers, retries, faults }) {
    Object.assign(this, { retries, faults });
    this.pool = new Pool({
      workers,
      resources: { cpus: 1 },
      retries,
      wake() {},
      opened() {},
      later: (_, act) => this.timers.push(act),
      error: (_, message) => new Error(message),
    });
    this.pool.callbacks.registered(null, {
      demand: ({ count }) => Object.assign(this, { demanded: count }),
      accept: (_, tasks) => {
        for (const { id } of tasks) this.workers.set(id, { id, held: [] });
        this.demanded -= tasks.length;
        if (this.workers.size > workers) throw new Error("there are too many workers");
      },
      send: (id, [type, orders]) => type === "calls" && this.give(this.workers.get(id), orders),
      kill: (id) => Object.assign(this.workers.get(id) ?? {}, { isEnding: true }),
      stop() {},
    });
    // It starts with one worker that is no longer new, and any other on its way.
    this.offer();
    this.say(this.workers.get("worker-1"), { isReady: true }, "ready");
    this.ring();
    for (const call of [0, 1].map(() => ({ starts: 0, answers: 0 }))) {
      call.made = this.pool.submit("f", [], false, () => call.answers++);
      this.calls.push(call);
    }
    this.pool.dispatch();
  }

  give(worker, orders) {
    if (worker.isEnding) throw new Error("a worker that is ending is given a call");
    for (const [id] of orders) {
      worker.held.push(id);
      if (++this.calls[id - 1].starts > 1 + this.retries) throw new Error("a call starts again");
    }
  }

  offer() {
    this.pool.callbacks.offers([{ id: "o", resources: { cpus: this.demanded } }]);
  }

  ring() {
    for (const act of this.timers.splice(0)) act();
  }

  say(worker, change, ...message) {
    Object.assign(worker, change);
    this.pool.callbacks.executorMessage({ executorId: worker.id, message });
  }

  end({ id }, state) {
    this.workers.delete(id);
    this.pool.callbacks.taskUpdate({ taskId: id, state, reason: "exit", exitCode: 1 });
  }

  /** What may happen next by itself. */
  moves() {
    const moves = this.demanded > 0 ? [() => this.offer()] : [];
    for (const worker of this.workers.values()) {
      const answer = () => [[worker.held.shift(), RETURNED, new Uint8Array(), 1]];
      if (!worker.isReady) moves.push(() => this.say(worker, { isReady: true }, "ready"));
      if (worker.held.length > 0) moves.push(() => this.say(worker, {}, "answers", answer()));
      if (worker.isEnding) moves.push(() => this.end(worker, "cancelled"));
    }
    return moves.length === 0 && this.timers.length > 0 ? [() => this.ring()] : moves;
  }

  disturbances() {
    const { callbacks } = this.pool;
    const all = this.timers.length > 0 ? [() => this.ring()] : [];
    for (const call of this.calls.filter(({ answers }) => answers === 0)) {
      all.push(() => {
        call.answers += 1;
        this.pool.abandon(call.made);
      });
    }
    for (const worker of this.workers.values()) {
      const revoke = () => {
        worker.isEnding = true;
        callbacks.revoked({ taskId: worker.id });
      };
      const leave = () => {
        for (const id of worker.held) this.calls[id - 1].starts -= 1;
        this.say(worker, { held: [], isEnding: true }, "left");
      };
      all.push(revoke, leave, () => this.end(worker, "failed"));
      all.push(() => callbacks.wanted(worker.id));
    }
    return all;
  }

  /** Takes a path, and says in how many ways it can go on. */
  follow(path) {
    for (const choice of [...path, undefined]) {
      const moves = this.moves();
      if (moves.length === 0 && this.calls.some(({ answers }) => answers !== 1))
        throw new Error("all is quiet, and a call does not have exactly one answer");
      const all = this.faults > 0 ? [...moves, ...this.disturbances()] : moves;
      if (choice === undefined) return all.length;
      if (choice >= moves.length) this.faults -= 1;
      all[choice]();
      this.pool.dispatch();
    }
  }
}

/** Counts the paths, and throws on the first that goes wrong. */
function search(bounds, path = []) {
  const ways = new Run(bounds).follow(path);
  let paths = ways === 0 ? 1 : 0;
  for (let way = 0; way < ways; way++) paths += search(bounds, [...path, way]);
  return paths;
}

test.each([
  { workers: 2, retries: 0, faults: 1 },
  { workers: 2, retries: 1, faults: 1 },
  { workers: 1, retries: 1, faults: 2 },
])("each call of a pool has one answer on every path, with %o", (bounds) => {
  expect(search(bounds)).toBeGreaterThan(100);
});

const FORGETS = { ended: [{ target: "gone", actions: ["replace"] }] };

test.each([
  ["forgets the calls of a worker that was leaving", "leaving", FORGETS, /one answer/],
  ["goes on using a worker that is revoked", "ready", { revoked: [] }, /is given a call/],
])("the search catches a pool that %s", (_, state, broken, says) => {
  const arcs = workerChart.table[state];
  onTestFinished(() => void Object.assign(workerChart.table, { [state]: arcs }));
  workerChart.table[state] = { ...arcs, ...broken };
  expect(() => search({ workers: 1, retries: 0, faults: 1 })).toThrow(says);
});

import { execFileSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import type { Effect, Input, Time } from "../../src/actors/actor.ts";
import { address, EVERYONE } from "../../src/protocol/address.ts";
import { decodeFrame, encodeFrame } from "../../src/protocol/codec.ts";
import { StorageUnreadable } from "../../src/protocol/stored-format.ts";
import { fileJournal } from "../../src/runtime/embedded/file-journal.ts";
import { fileLease } from "../../src/runtime/embedded/file-lease.ts";
import { memoryBus } from "../../src/runtime/embedded/memory-bus.ts";
import { createLogger } from "../../src/runtime/log.ts";
import { type Journal, StorageFull } from "../../src/runtime/ports.ts";
import { MIN_BYTES_BETWEEN_SNAPSHOTS } from "../../src/runtime/shell/journal-session.ts";
import { decodeEntry } from "../../src/runtime/shell/records.ts";
import { type Ports, runActor } from "../../src/runtime/shell/shell.ts";
import { tempDir, until } from "../support/wait.ts";
import { open } from "./contracts.ts";

const [self, peer] = [address("agent", "a", "1"), address("master", "m", "1")];
const note = (id: string) => ({ type: "reply", id, answer: { result: 0 } }) as const;
const send = (id: string): Effect => ({ type: "send", to: peer, frame: note(id) });
const store = (record: unknown): Effect => ({ type: "store", record });

/** An actor that does as the test tells it. Its snapshot counts the records that it has stored. */
function puppet(ports: Partial<Ports> = {}) {
  const bus = memoryBus();
  const [sent, logged]: [string[], string[]] = [[], []];
  const steps: { inputs: readonly Input[]; time: Time }[] = [];
  const state = { wakeAtMs: Infinity, stored: 0, answer: (_: Input): Effect[] => [] };
  const next: Effect[] = [];
  bus.subscribe(peer, (_, payload) => sent.push(decodeFrame(payload).frame.id));
  const running = runActor(
    {
      address: self,
      state,
      step(_, inputs, time) {
        steps.push({ inputs, time });
        if (time.nowMs >= state.wakeAtMs) state.wakeAtMs = Infinity;
        const effects = [...next.splice(0), ...inputs.flatMap(state.answer)];
        state.stored += effects.filter(({ type }) => type === "store").length;
        return effects;
      },
      wakeAtMs: () => state.wakeAtMs,
      snapshot: () => ({ stored: state.stored }),
    },
    { bus, log: createLogger("test", { write: (line) => void logged.push(line) }), ...ports },
  );
  onTestFinished(running.close);
  const inputs = (type: string) => steps.flatMap((s) => s.inputs).filter((i) => i.type === type);
  const got = (type: string, nth = 0) => until(() => inputs(type)[nth], `the input ${type}`);
  async function perform(...effects: Effect[]) {
    const before = inputs("frame").length;
    next.push(...effects);
    bus.publish(self, peer, encodeFrame(note("go")));
    await got("frame", before);
    await nextTurn();
  }
  return { bus, running, state, steps, sent, logged, inputs, got, perform };
}

/** An actor with an open journal, whose appends end when and how the test says. */
async function withHeldJournal() {
  const appends: { records: unknown[]; resolve(to: string): void; reject(e: Error): void }[] = [];
  const append = (entry: Uint8Array) =>
    new Promise((resolve, reject) => {
      appends.push({ records: decodeEntry(entry, "entry"), resolve, reject });
    });
  const close = async () => {
    for (const { resolve } of appends) resolve("stored");
  };
  const journal = {
    open: async () => ({ snapshot: null, entries: [], writer: { append, close } }),
  };
  const actor = puppet({ journal: journal as unknown as Journal });
  await actor.perform({ type: "open", term: 3 });
  await actor.got("opened");
  return { ...actor, appends, append: (i: number) => until(() => appends[i], `append ${i}`) };
}

test("all that arrives in one turn makes one step, and garbage is logged once and dropped", async () => {
  const { bus, steps, logged } = puppet();
  bus.publish(self, peer, encodeFrame(note("1")));
  for (let i = 0; i < 100; i++) bus.publish(self, peer, Uint8Array.of(0xc1, i));
  bus.publish(self, peer, encodeFrame(note("2")));
  await until(() => steps.length, "a step");
  const frames = ["1", "2"].map((id) => ({
    type: "frame",
    from: peer,
    to: "agent.a.1",
    frame: note(id),
  }));
  expect(steps.map(({ inputs }) => inputs)).toEqual([[{ type: "start" }, ...frames]]);
  expect(logged.map((line) => JSON.parse(line))).toMatchObject([{ level: "warn", from: peer }]);
});

test("listen replaces the groups that are heard", async () => {
  const { bus, perform, inputs } = puppet();
  for (const groups of [[EVERYONE], []]) {
    await perform({ type: "listen", groups });
    bus.publish(EVERYONE, peer, encodeFrame(note(`${groups.length} groups`)));
    await perform();
  }
  const ids = inputs("frame").map(({ frame }) => frame.id);
  expect(ids.filter((id) => id !== "go")).toEqual(["1 groups"]);
});

test("a wake that is brought forward, then put off, comes once and never early", async () => {
  const { state, steps, perform } = puppet();
  let dueMs = 0;
  for (const inMs of [2 ** 40, 100, 200]) {
    state.answer = () => {
      state.wakeAtMs = dueMs = performance.now() + inMs;
      return [];
    };
    await perform();
  }
  await until(() => state.wakeAtMs === Infinity, "the wake");
  const afterLastInput = steps.slice(steps.findLastIndex(({ inputs }) => inputs.length > 0) + 1);
  expect(afterLastInput.map(({ time }) => time.nowMs >= dueMs)).toEqual([true]);
});

test("after a pause, what arrived meanwhile is read before a deadline fires", async () => {
  const socket = createSocket("udp4").bind(0, "127.0.0.1");
  onTestFinished(() => void socket.close());
  await once(socket, "listening");
  const { port } = socket.address();
  const { bus, state, steps } = puppet();
  const say = (id: string) => bus.publish(self, peer, encodeFrame(note(id)));
  socket.on("message", (message) => {
    // The worst place for a pause: after a turn's I/O, and before its step.
    const beat = `sleep 0.4; printf alive >/dev/udp/127.0.0.1/${port}`;
    if (`${message}` === "old") setImmediate(() => execFileSync("bash", ["-c", beat]));
    say(`${message}`);
  });
  state.answer = ({ type }) => {
    if (type !== "start") return [];
    state.wakeAtMs = performance.now() + 300;
    socket.send("old", port, "127.0.0.1");
    return [];
  };
  const due = await until(() => steps[1], "the overdue step");
  expect(due.inputs.map(({ frame }) => frame.id)).toEqual(["old", "alive"]);
});

test("effects wait for earlier stores only, and later stores go as one group", async () => {
  const { perform, sent, appends, append, logged } = await withHeldJournal();
  const record = { value: 1 };
  await perform(send("free"), store(record), send("after 1"), store(2));
  await perform(send("also after 1"), store(record), send("after 3"));
  record.value = 99;
  const urgent = { ...send("urgent"), urgent: true } as Effect;
  await perform(store(4), urgent, { type: "log", level: "info", message: "at once" });
  expect([sent, appends.length, logged.length]).toEqual([["free", "urgent"], 1, 1]);
  (await append(0)).resolve("stored");
  await append(1);
  await nextTurn();
  expect(sent.slice(2)).toEqual(["after 1", "also after 1"]);
  (await append(1)).resolve("stored");
  await until(() => sent.includes("after 3"), "the last send");
  expect(appends.map(({ records }) => records)).toEqual([
    [{ value: 1 }, 2],
    [{ value: 1 }, 4],
  ]);
});

test.each(["fenced", "close"])("%s drops every effect that waits", async (how) => {
  const { perform, sent, append, got, appends } = await withHeldJournal();
  await perform(store(1), send("promise"));
  await perform(store(2), send("promise"));
  if (how === "close") await perform({ type: "close" });
  else {
    (await append(0)).resolve("fenced");
    expect(await got("fenced")).toEqual({ type: "fenced", term: 3 });
  }
  await perform(send("afterwards"));
  expect([sent, appends.length]).toEqual([["afterwards"], 1]);
});

test("a full store stalls the actor, and its answer is stored with what was refused", async () => {
  const { perform, sent, append, got, state, inputs } = await withHeldJournal();
  await perform(store("job"), send("accepted"));
  (await append(0)).reject(new Error("a passing fault"));
  state.answer = (input) => (input.unstored?.length === 1 ? [store("undo")] : []);
  (await append(1)).reject(new StorageFull("no room"));
  expect(await got("stalled")).toEqual({ type: "stalled", problem: "no room", unstored: ["job"] });
  for (const i of [2, 3]) (await append(i)).reject(new StorageFull("no room"));
  const last = await append(4);
  expect(inputs("stalled").map(({ unstored }) => unstored)).toEqual([["job"], ["job", "undo"]]);
  expect([last.records, sent]).toEqual([["job", "undo"], []]);
  last.resolve("stored");
  await got("unstalled");
  expect(sent).toEqual(["accepted"]);
});

test("snapshots keep the journal short, and stand for exactly the records before them", async () => {
  const journal = fileJournal(tempDir());
  const first = puppet({ journal });
  await first.perform({ type: "open", term: 1 });
  await first.got("opened");
  const padding = new Uint8Array(MIN_BYTES_BETWEEN_SNAPSHOTS / 50);
  const total = 400;
  first.state.answer = (input) => {
    const n = first.state.stored;
    if (input.type !== "frame" || n === total) return [];
    // Goes on without waiting, so that records pile up behind appends and snapshots.
    const again = { type: "send", to: self, frame: note("go"), urgent: true } as const;
    const pace = n % 10 === 9 ? { ...again, urgent: undefined } : again;
    return [store({ n, padding }), pace, ...(n === total - 1 ? [{ type: "exit" } as const] : [])];
  };
  await first.perform();
  await first.running.done;

  const second = puppet({ journal });
  await second.perform({ type: "open", term: 1 });
  const { snapshot, records } = await second.got("opened");
  expect(snapshot.stored).toBeGreaterThan(total - 80);
  const rest = Array.from({ length: total - snapshot.stored }, (_, i) => snapshot.stored + i);
  expect(records.map(({ n }) => n)).toEqual(rest);
  await second.perform({ type: "open", term: 0 });
  expect(await second.got("fenced")).toEqual({ type: "fenced", term: 0 });
});

test("records of a newer format end the actor", async () => {
  const journal = fileJournal(tempDir());
  await (await open(journal, 1)).writer.append(Uint8Array.of(2, 0));
  const { perform, running } = puppet({ journal });
  await perform({ type: "open", term: 1 });
  await expect(running.done).rejects.toThrow(StorageUnreadable);
});

test("a claim is answered as won, as lost to the holder, or as unknown", async () => {
  const { perform, got } = puppet({ lease: fileLease(join(tempDir(), "lease")) });
  const lease = { revision: 1, holder: "one" };
  await perform({ type: "claimLease", revision: 0, holder: "one" });
  expect(await got("lease")).toEqual({ type: "lease", lease, won: true });
  await perform({ type: "claimLease", revision: 0, holder: "two" });
  expect(await got("lease", 1)).toEqual({ type: "lease", lease, won: false });
  const broken = puppet({ lease: fileLease(tempDir()) });
  await broken.perform({ type: "readLease" });
  expect(await broken.got("leaseUnknown")).toEqual({ type: "leaseUnknown" });
});

test("a host may answer from within an effect, and is closed when the actor stops", async () => {
  const host = {
    closed: false,
    deliver: (_: Input) => {},
    attach: (deliver) => Object.assign(host, { deliver }),
    perform: () => host.deliver({ type: "executorGone", started: null }),
    close: async () => void Object.assign(host, { closed: true }),
  };
  const { state, running, sent } = puppet({ host });
  state.answer = ({ type }) => {
    if (type === "stop") return [{ type: "watchExecutor", generation: 1 }];
    return type === "executorGone" ? [send("bye"), { type: "exit" }, send("too late")] : [];
  };
  await running.stop();
  expect([sent, host.closed]).toEqual([["bye"], true]);
});

test.each<[Effect, RegExp]>([
  [{ type: "exit", error: "name taken" }, /name taken/],
  [store(1), /no journal open/],
  [{ type: "readLease" }, /needs a lease/],
])("%o fails the actor", async (effect, message) => {
  const { perform, running, logged } = puppet();
  await perform(effect);
  await expect(running.done).rejects.toThrow(message);
  expect(logged.join()).toMatch(message);
});

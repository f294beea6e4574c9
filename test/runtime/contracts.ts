/** What every adapter of a port must do. */
import { describe, expect, test } from "vitest";
import { address, EVERYONE } from "../../src/protocol/address.ts";
import type { Bus, Journal, JournalContents, Lease } from "../../src/runtime/ports.ts";
import { until } from "../support/wait.ts";

export const bytes = (text: string) => new TextEncoder().encode(text);
export const text = (data: Uint8Array) => new TextDecoder().decode(data);

/** Repeats with a prime period, so that parts out of order would show. */
export function pattern(length: number): Buffer {
  return Buffer.alloc(length, Buffer.from(Array.from({ length: 251 }, (_, i) => i)));
}

export async function open(journal: Journal, term: number) {
  // As a shell does, this tries again if the store is slow to answer.
  const opened = await until(() => journal.open(term), "the journal to open");
  if (opened === "fenced") throw new Error(`term ${term} was fenced`);
  return opened;
}

export async function contents(journal: Journal, term: number) {
  const { snapshot, entries, writer } = await open(journal, term);
  await writer.close();
  return { snapshot: snapshot && text(snapshot), entries: entries.map(text) };
}

export function busContract(make: () => Promise<Bus>): void {
  const [a, b] = [address("agent", "a", "1"), address("agent", "b", "1")];
  function listen(bus: Bus, to: typeof a) {
    const heard: string[] = [];
    return { heard, stop: bus.subscribe(to, (from, data) => heard.push(`${from} ${text(data)}`)) };
  }

  describe("as a bus", () => {
    test("delivers to the addressee alone, names the sender, and never runs inside it", async () => {
      const bus = await make();
      const odd = address("agent", "*.> é", "1");
      const [atA, atOdd] = [listen(bus, a), listen(bus, odd)];
      bus.publish(a, odd, bytes("one"));
      bus.publish(odd, b, bytes(""));
      expect(atA.heard).toEqual([]);
      await until(() => atOdd.heard.length, "the messages");
      expect([atA.heard, atOdd.heard]).toEqual([[`${odd} one`], [`${b} `]]);
    });

    test("delivers to each listener of a group until it unsubscribes", async () => {
      const bus = await make();
      const [first, second] = [listen(bus, EVERYONE), listen(bus, EVERYONE)];
      bus.publish(EVERYONE, a, bytes("one"));
      await until(() => first.heard.length && second.heard.length, "both to hear");
      first.stop();
      first.stop();
      bus.publish(EVERYONE, a, bytes("two"));
      await until(() => second.heard.length === 2, "the second message");
      expect(first.heard).toEqual([`${a} one`]);
    });

    test("delivers large payloads whole, up to 64 MiB", async () => {
      const bus = await make();
      const payloads = [1 << 20, (3 << 20) + 1, 64 << 20].map(pattern);
      const got: Uint8Array[] = [];
      bus.subscribe(a, (_, data) => got.push(data));
      for (const payload of payloads) bus.publish(a, b, payload);
      await until(() => got.length === 3, "the payloads");
      expect(payloads.map((sent) => got.some((data) => sent.equals(data)))).not.toContain(false);
    });

    test("ignores what is published after it is closed", async () => {
      const bus = await make();
      const { heard } = listen(bus, a);
      await bus.close();
      bus.publish(a, b, bytes("late"));
      await bus.close();
      expect(heard).toEqual([]);
    });
  });
}

export async function expectReadable(journal: Journal, read: () => Promise<JournalContents>) {
  expect(await read()).toEqual({ term: 0, snapshot: null, entries: [] });
  const { writer } = await open(journal, 3);
  await writer.append(bytes("old"));
  await writer.compact(bytes("snapshot"));
  await writer.append(bytes("new"));
  const { term, snapshot, entries } = await read();
  const texts = [snapshot, ...entries].map((each) => Buffer.from(each).toString());
  expect([term, ...texts]).toEqual([3, "snapshot", "new"]);
  expect(await writer.append(bytes("later"))).toBe("stored");
}

/** `make` gives a new, empty store, and each call of its result another handle on that store. */
export function journalContract(make: () => Promise<() => Journal>): void {
  describe("as a journal", () => {
    test("starts empty, and gives back entries in order across writers", async () => {
      const journal = await make();
      const first = await open(journal(), 1);
      expect(first).toMatchObject({ snapshot: null, entries: [] });
      for (const entry of ["a", "", "a"]) {
        expect(await first.writer.append(bytes(entry))).toBe("stored");
      }
      await first.writer.close();
      const second = await open(journal(), 1);
      await second.writer.append(bytes("b"));
      expect(await contents(journal(), 2)).toEqual({
        snapshot: null,
        entries: ["a", "", "a", "b"],
      });
    });

    test("a snapshot replaces all that came before it", async () => {
      const journal = await make();
      const { writer } = await open(journal(), 1);
      for (const round of ["1", "2"]) {
        await writer.append(bytes("old"));
        expect(await writer.compact(bytes(`snapshot ${round}`))).toBe("stored");
      }
      await writer.append(bytes("new"));
      const expected = { snapshot: "snapshot 2", entries: ["new"] };
      expect(await contents(journal(), 1)).toEqual(expected);
      expect(await contents(journal(), 1)).toEqual(expected);
    });

    test.each([5, 6])("a takeover at term %i fences the writer of term 5", async (term) => {
      const journal = await make();
      const older = await open(journal(), 5);
      const old = await open(journal(), 5);
      await old.writer.append(bytes("kept"));
      const next = await open(journal(), term);
      await next.writer.append(bytes("next"));
      expect(await old.writer.append(bytes("stale"))).toBe("fenced");
      expect(await older.writer.compact(bytes("stale"))).toBe("fenced");
      expect(await contents(journal(), term)).toEqual({
        snapshot: null,
        entries: ["kept", "next"],
      });
    });

    test("a lower term is fenced and disturbs nobody, even after a snapshot", async () => {
      const journal = await make();
      const { writer } = await open(journal(), 7);
      expect(await journal().open(6)).toBe("fenced");
      await writer.compact(bytes("snapshot"));
      expect(await journal().open(6)).toBe("fenced");
      expect(await writer.append(bytes("still mine"))).toBe("stored");
    });

    test("takeovers in the middle of writing lose nothing that was acknowledged", async () => {
      const journal = await make();
      const acknowledged: string[] = [];
      const writers: Promise<void>[] = [];
      for (let term = 1; term <= 8; term++) {
        const { snapshot, entries, writer } = await open(journal(), term);
        const all = [...(snapshot ? text(snapshot).split(" ") : []), ...entries.map(text)];
        const write = async () => {
          for (let i = 0; term < 8; i++) {
            if ((await writer.append(bytes(`${term}.${i}`))) === "fenced") break;
            acknowledged.push(`${term}.${i}`);
            all.push(`${term}.${i}`);
            if (i % 5 === 4) await writer.compact(bytes(all.join(" ")));
          }
          await writer.close();
        };
        writers.push(write());
        if (term < 8) await until(() => acknowledged.includes(`${term}.${term}`), "some writes");
      }
      await Promise.all(writers);
      const { snapshot, entries } = await contents(journal(), 8);
      const stored = [...(snapshot?.split(" ") ?? []), ...entries];
      expect(stored).toEqual(expect.arrayContaining(acknowledged));
      expect(new Set(stored).size).toBe(stored.length);
    });

    test("holds entries and snapshots of many megabytes", async () => {
      const journal = await make();
      const [snapshot, entry] = [pattern((5 << 20) + 3), pattern(3 << 20)];
      const { writer } = await open(journal(), 1);
      await writer.compact(snapshot);
      await writer.append(entry);
      const again = await open(journal(), 1);
      expect(snapshot.equals(again.snapshot ?? bytes(""))).toBe(true);
      expect(again.entries.map((stored) => entry.equals(stored))).toEqual([true]);
    });
  });
}

export function leaseContract(make: () => Promise<() => Lease>): void {
  describe("as a lease", () => {
    test("changes only from its latest revision", async () => {
      const lease = await make();
      expect(await lease().read()).toEqual({ revision: 0, holder: null });
      expect(await lease().claim(3, "ahead")).toBeNull();
      const first = (await lease().claim(0, "é one")) ?? 0;
      expect(await lease().claim(0, "late")).toBeNull();
      expect(await lease().read()).toEqual({ revision: first, holder: "é one" });
      const second = await lease().claim(first, "two");
      expect(second).toBeGreaterThan(first);
      expect(await lease().read()).toEqual({ revision: second, holder: "two" });
    });

    test("has one winner in every race", async () => {
      const lease = await make();
      const rivals = [lease(), lease(), lease()];
      for (const rival of rivals) await rival.read();
      for (let round = 0, revision = 0; round < 20; round++) {
        const claims = await Promise.all(rivals.map((rival, i) => rival.claim(revision, `m${i}`)));
        const winners = claims.filter((claim) => claim !== null);
        expect(winners).toHaveLength(1);
        revision = winners[0] ?? 0;
        expect(await lease().read()).toEqual({ revision, holder: `m${claims.indexOf(revision)}` });
      }
    });
  });
}

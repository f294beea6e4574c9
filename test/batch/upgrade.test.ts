/** The step from two journals to one, cut short at each point. test/upgrade has what users then see. */
import { join } from "node:path";
import { expect, test } from "vitest";
import { restoreTable, snapshotTable } from "../../src/frameworks/batch/stored/snapshot.ts";
import { pack } from "../../src/protocol/codec.ts";
import { fileJournal, readFileJournal } from "../../src/runtime/embedded/file-journal.ts";
import { encodeEntry } from "../../src/runtime/shell/records.ts";
import { decodeContents, isClosed, upgrading } from "../../src/services/wiring/batch-upgrade.ts";
import { folderForTest } from "../support/cluster.ts";
import { unpackFolder } from "../upgrade/fixtures.ts";

const TERM = 1000;

/** The release's journals. `before` runs ahead of each write, with the number of that write. */
function journals(before = async (_) => {}) {
  const folder = folderForTest();
  unpackFolder(folder, "embedded");
  const [batchDir, appsDir] = ["batch", "apps"].map((name) => join(folder.dir, "journals", name));
  let writes = 0;
  const watched = (dir) => ({
    async open(term) {
      const opened = await fileJournal(dir).open(term);
      const { writer } = opened;
      const write = (name) => async (bytes) => {
        await before(++writes);
        return writer[name](bytes);
      };
      const close = () => writer.close();
      return { ...opened, writer: { append: write("append"), compact: write("compact"), close } };
    },
  });
  const read = () => readFileJournal(appsDir);
  const journal = upgrading(watched(batchDir), { ...watched(appsDir), read });
  return {
    read,
    openAsOldApps: async () => fileJournal(appsDir).open((await read()).term),
    async table() {
      const opened = await journal.open(TERM);
      await opened.writer.close();
      const { snapshot, records } = decodeContents(opened);
      return restoreTable(snapshot, records);
    },
  };
}

const comparable = (table) => pack(snapshotTable(table)).toString();

test.each([1, 2, 3])("a crash before write %i of the upgrade loses nothing", async (crashAt) => {
  const whole = await journals().table();
  const { table, read } = journals(async (write) => {
    if (write === crashAt) throw new Error("crashed");
  });
  await expect(table()).rejects.toThrow("crashed");
  expect(comparable(await table())).toBe(comparable(whole));
  expect(isClosed(await read())).toBe(true);
  const attempts = [...whole.applications.values()].flatMap(({ components }) =>
    components.flatMap(({ tries }) => [...tries.values()]),
  );
  expect(attempts.length).toBeGreaterThan(0);
});

test("an apps scheduler that still runs is heard up to its last write, and can make no other", async () => {
  const released = { type: "released", slot: "1.99", agent: "a", at: 0 };
  const entry = encodeEntry([pack([{ version: 1, records: [released] }])]);
  let old = null;
  const { table, openAsOldApps } = journals(async (write) => {
    if (write !== 1) return;
    // It was fenced as the upgrade opened its journal, and has taken that back.
    old = await openAsOldApps();
    await old.writer.append(entry);
  });
  await expect(table()).rejects.toThrow(/has opened its journal meanwhile/);
  expect((await table()).releasedSlots.has("1.99")).toBe(true);
  expect(await old.writer.append(entry)).toBe("fenced");
  await old.writer.close();

  const again = await openAsOldApps();
  await again.writer.close();
  expect(decodeContents(again)).toEqual({ snapshot: { version: 2 }, records: [] });
});

/** What journals make of files that have lost something. */
import { readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { jetstreamManager } from "@nats-io/jetstream";
import { describe, expect, onTestFinished, test } from "vitest";
import { fileJournal, mendableFileJournal } from "../../src/runtime/embedded/file-journal.ts";
import { encodeRecord } from "../../src/runtime/embedded/journal-format.ts";
import { Mark } from "../../src/runtime/mark.ts";
import { natsJournal } from "../../src/runtime/nats/journal.ts";
import { mendableNatsJournal } from "../../src/runtime/nats/journal-repair.ts";
import { ServerFiles } from "../../src/runtime/nats/server-files.ts";
import { natsServerBinary } from "../support/nats-binary.ts";
import { startNatsCluster } from "../support/nats-server.ts";
import { tempDir, until } from "../support/wait.ts";
import { bytes, contents, open, text } from "./contracts.ts";
import { client, ownServer } from "./nats-support.ts";

const ENTRIES = ["first", "second", "the last, and longer than what is cut off"];
const cutOff = (path: string) => truncateSync(path, statSync(path).size - 20);
const flip = (path: string) =>
  writeFileSync(path, readFileSync(path, "latin1").replace("second", "sekond"), "latin1");

/** Each gets the file with the records and the journal's folder, and leaves so many entries. */
const DAMAGE = {
  emptied: [(file) => truncateSync(file), 0],
  missing: [(file) => rmSync(file), 0],
  "missing with its folder": [(_, folder) => rmSync(folder, { recursive: true }), 0],
  "cut short": [cutOff, 2],
  "changed in the middle": [flip, 1],
};

async function fill(journal) {
  const { writer } = await open(journal, 3);
  for (const entry of ENTRIES) await writer.append(bytes(entry));
  return writer;
}

async function expectRefusedUntilMended({ journal, mendable, mark, place, kept }) {
  // Trying again must not wear the refusal down.
  for (const _ of [1, 2, 3]) {
    const problem = await until(
      () => journal.open(3).then(JSON.stringify, (error) => /repair/.test(error) && `${error}`),
      "an answer",
      15_000,
    );
    expect(problem).toContain(place);
    expect(problem).toContain("allot repair");
  }
  const found = await mendable.inspect();
  expect(found.damage).toBeDefined();
  expect(found.entries.map(text)).toEqual(ENTRIES.slice(0, kept));
  await mendable.copyTo(join(tempDir(), "copy"));
  mark.set(await mendable.reset(bytes("mended"))).close();
  expect(await contents(journal, 1)).toEqual({ snapshot: "mended", entries: [] });
}

describe("a journal file", () => {
  function setUp() {
    const dir = join(tempDir(), "journal");
    const mark = new Mark(`${dir}.mark`);
    const file = () => join(dir, readdirSync(dir)[0]);
    return { dir, mark, file, journal: fileJournal(dir, mark) };
  }

  test.for(Object.keys(DAMAGE))("that is %s is refused until it is mended", async (how) => {
    const { dir, mark, file, journal } = setUp();
    await (await fill(journal)).close();
    const [spoil, kept] = DAMAGE[how];
    spoil(file(), dir);
    const mendable = mendableFileJournal(dir, mark);
    await expectRefusedUntilMended({ journal, mendable, mark, place: dir, kept });
  });

  test("whose last write a crash tore opens unasked", async () => {
    const { file, journal } = setUp();
    await (await fill(journal)).close();
    const torn = encodeRecord(bytes("never acknowledged"), statSync(file()).size).subarray(0, -3);
    writeFileSync(file(), torn, { flag: "a" });
    expect((await contents(journal, 3)).entries).toEqual(ENTRIES);
  });

  test("that a snapshot has made shorter is no damage", async () => {
    const { journal } = setUp();
    await (await fill(journal)).compact(bytes("s"));
    expect(await contents(journal, 3)).toEqual({ snapshot: "s", entries: [] });
  });
});

describe.for([
  ["on PATH", false],
  ["that can replicate", true],
])("a journal in the nats-server %s", ([_, replicated]) => {
  async function setUp() {
    const storeDir = tempDir();
    const server = await ownServer({ storeDir, binary: natsServerBinary({ replicated }) });
    const options = { replicas: 1, files: new ServerFiles(storeDir, () => true) };
    const [connection, mark] = [await client(server.url), new Mark(join(tempDir(), "mark"))];
    const journal = natsJournal(connection, "j", options, mark);
    await (await fill(journal)).close();
    const folder = options.files.folderOf("allot_journal_j");
    const mendable = mendableNatsJournal(connection, "j", options, mark);
    return { server, storeDir, mark, journal, mendable, folder, block: join(folder, "msgs/1.blk") };
  }

  test.for(Object.keys(DAMAGE))("whose block is %s is refused until it is mended", async (how) => {
    const { server, storeDir, folder, block, ...rest } = await setUp();
    process.kill(server.pid, "SIGINT");
    await until(() => !isAlive(server.pid), "a clean stop");
    const [spoil, kept] = DAMAGE[how];
    spoil(block, folder);
    await server.start();
    await expectRefusedUntilMended({ ...rest, place: storeDir, kept });
  });

  test("whose last write a crash tore opens unasked", async () => {
    const { server, block, journal } = await setUp();
    await server.kill();
    writeFileSync(block, readFileSync(block).subarray(0, 40), { flag: "a" });
    await server.start();
    expect((await contents(journal, 3)).entries).toEqual(ENTRIES);
  });
});

function isAlive(pid: number): boolean {
  return statSync(`/proc/${pid}`, { throwIfNoEntry: false }) !== undefined;
}

test("one damaged replica of three costs nothing, even as their leader", async () => {
  const cluster = await startNatsCluster({ binary: natsServerBinary({ replicated: true }) });
  onTestFinished(cluster.stop);
  const connection = await client(cluster.urls);
  const journal = natsJournal(connection, "j", { replicas: 3 }, new Mark(join(tempDir(), "mark")));
  await (await fill(journal)).close();
  const { streams } = await jetstreamManager(connection);
  const leader = async () => (await streams.info("allot_journal_j")).cluster.leader;
  const [victim] = cluster.servers;
  const config = readFileSync(`/proc/${victim.pid}/cmdline`, "utf8").split("\0")[2];
  const folder = new ServerFiles(join(config, ".."), () => true).folderOf("allot_journal_j");
  const block = join(folder, "msgs/1.blk");
  await until(() => readFileSync(block).includes(ENTRIES[2]), "its copy");
  process.kill(victim.pid, "SIGINT");
  await until(() => !isAlive(victim.pid), "a clean stop");
  // The server would fetch a whole block again by itself, but not a part of one.
  cutOff(block);
  await victim.start();
  await until(async () => {
    const now = await leader();
    if (now && now !== victim.name)
      await connection.request("$JS.API.STREAM.LEADER.STEPDOWN.allot_journal_j");
    return now === victim.name;
  }, "it to lead");
  const opened = await until(
    () => journal.open(3).catch((error) => /repair/.test(error) && `${error}`),
    "an answer",
  );
  expect(opened.entries?.map(text) ?? opened).toEqual(ENTRIES);
  expect(await opened.writer.append(bytes("more"))).toBe("stored");
});

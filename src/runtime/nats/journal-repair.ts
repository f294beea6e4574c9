/** What `backup`, `restore` and `repair` do to a journal in NATS. */
import { cp, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { encode } from "@msgpack/msgpack";
import type { NatsConnection } from "@nats-io/transport-node";
import { replaceFile } from "../files.ts";
import type { Mark } from "../mark.ts";
import type { MendableJournal } from "../ports.ts";
import type { StoreOptions } from "./jetstream.ts";
import { beginWriting, inspect } from "./journal.ts";
import { Stream } from "./stream.ts";

export function mendableNatsJournal(
  connection: NatsConnection,
  name: string,
  options: StoreOptions,
  mark: Mark,
): MendableJournal {
  const open = () => Stream.of(connection, name, options);
  return {
    async inspect() {
      const stream = await open();
      return stream.fromSoundReplica(
        () => inspect(stream, mark),
        ({ damage }) => damage !== undefined,
      );
    },
    async copyTo(dir) {
      const stream = await open();
      const folder = options.files?.folderOf(stream.name);
      await mkdir(dir, { recursive: true, mode: 0o700 });
      // The files may hold more than the server can read, but are not always on this machine.
      if (folder) await cp(folder, join(dir, stream.name), { recursive: true });
      const { first = 1, last = 0 } = (await stream.extent()) ?? {};
      const messages = await stream.read(first, last);
      await replaceFile(join(dir, "messages.msgpack"), encode({ first, messages }));
    },
    async reset(snapshot) {
      const stream = await open();
      const found = await stream.ensure();
      // The marks on other machines must see that this is later, even if the stream was made anew.
      const latest = Math.max(found.generation, mark.salvage().generation);
      const generation = Math.max(Date.now(), latest + 1);
      const writer = await beginWriting(stream, 0, found.last);
      if ((await writer.compact(snapshot)) === "fenced") throw new Error("a service has started");
      await stream.setGeneration(generation);
      return { generation, position: writer.position };
    },
  };
}

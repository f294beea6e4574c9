/** Tells an agent when the disk of its folder is filling up, and when it has room again. */
import { isFilling, roomOf } from "../../runtime/disk-room.ts";
import type { Host } from "../../runtime/ports.ts";
import { orUndefined } from "../system/errors.ts";

const SAMPLE_MS = 2000;
/** Smaller changes in what is free are not worth a message to the master. */
const NOTABLE_PART = 0.25;
const NOTABLE_BYTES = 2 ** 20;

/** For an agent's host. A disk with room costs no message. */
export function withDiskWatch(inner: Host, dir: string): Host {
  let timer: NodeJS.Timeout | undefined;
  return {
    attach(deliver) {
      inner.attach(deliver);
      let toldBytes: number | undefined;
      timer = setInterval(() => {
        const room = orUndefined(() => roomOf(dir));
        if (room === undefined) return;
        const { freeBytes, totalBytes } = room;
        const filling = isFilling(room) ? { freeBytes, totalBytes } : null;
        const isNews =
          toldBytes === undefined || filling === null
            ? toldBytes !== filling?.freeBytes
            : Math.abs(freeBytes - toldBytes) > Math.max(NOTABLE_BYTES, toldBytes * NOTABLE_PART);
        if (!isNews) return;
        toldBytes = filling?.freeBytes;
        deliver({ type: "disk", filling });
      }, SAMPLE_MS).unref();
    },
    perform: (effect) => inner.perform(effect),
    close() {
      clearInterval(timer);
      return inner.close();
    },
  };
}

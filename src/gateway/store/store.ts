/** What a gateway does with the store beside its routes: it serves agents, and lets files expire. */
import { removeExpired } from "../../files/expiry.ts";
import { FILES_PREFIX } from "../../files/names.ts";
import { Quotas } from "../../files/quotas.ts";
import { type Address, BATCH } from "../../protocol/address.ts";
import type { FilesInUse } from "../../protocol/files.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import type { Blobs, Bus } from "../../runtime/ports.ts";
import type { Requester } from "../../runtime/requests.ts";
import { ANSWER_TIMEOUT_MS } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";
import { serveStore } from "./server.ts";

const EXPIRY_MS = 30 * 60_000;

export interface StoreOptions {
  readonly bus: Bus;
  readonly log: Logger;
  /** Where images, users' files and copies of output go. */
  readonly blobs: Blobs;
  /** For each user. */
  readonly fileQuotaBytes?: number | undefined;
  readonly isDiskLow?: (() => boolean) | undefined;
}

export function openStore(options: StoreOptions, self: Address, requester: Requester) {
  const { bus, log, blobs, isDiskLow } = options;
  async function inUse(): Promise<FilesInUse> {
    const patience = { timeoutMs: ANSWER_TIMEOUT_MS };
    const answer = await requester.request(BATCH, { type: "listFilesInUse" }, patience);
    if ("result" in answer) return answer.result;
    throw new HttpError(answer.refusal.code, `batch framework: ${answer.refusal.message}`);
  }
  const quotas = new Quotas({ blobs, inUse, isDiskLow, quotaBytes: options.fileQuotaBytes });
  const stopServing = serveStore(bus, self, { blobs, quotas, requester, isDiskLow }, log);
  const expire = async () =>
    removeExpired(blobs, await blobs.list(FILES_PREFIX), inUse, Date.now());
  const warn = (error: unknown): void =>
    log.warn({ problem: messageOf(error) }, "could not remove old files");
  const timer = setInterval(() => expire().catch(warn), EXPIRY_MS).unref();
  const close = (): void => {
    clearInterval(timer);
    stopServing();
  };
  return { quotas, close };
}

/** How a cluster's own nats-server keeps its store, as its nats.conf says. */
import { statSync } from "node:fs";
import { join } from "node:path";
import { replaceFileSync } from "../../runtime/files.ts";
import { readIfPresent } from "../../runtime/stored.ts";

/**
 * No limit. The default is 75% of what is free as the server starts, so a store of over 43% of its
 * disk would take no write after a restart.
 */
const NO_LIMIT = "max_file_store: 1000TB";
const SYNC = "sync_interval: always";

/** 2.9 does not know the setting that `syncs` stands for. */
export function jetstreamBlock(storeDir: string, syncs: boolean): string {
  const store = `store_dir: "${storeDir.replace(/["\\]/g, "\\$&")}"`;
  return `jetstream { ${[store, NO_LIMIT, ...(syncs ? [SYNC] : [])].join(", ")} }`;
}

const withoutComments = (text = ""): string => text.replace(/^\s*(#|\/\/).*$/gm, "");

export function isToldToSync(dir: string): boolean {
  const settings = withoutComments(readIfPresent(join(dir, "nats.conf")));
  return /^[^#\n]*\bsync(_interval)?[\s:=]+"?always/m.test(settings);
}

/**
 * Mends a nats.conf from the first release's `init`, for the server's next start. It does not add
 * `sync_interval`: services would then trust a running server that has not read it.
 */
export function liftStoreLimit(dir: string): void {
  const path = join(dir, "nats.conf");
  const text = readIfPresent(path);
  if (text === undefined || /\bmax_file/.test(withoutComments(text))) return;
  const mended = text.replace(/^[^#\n]*\bstore_dir: "nats"/m, `$&, ${NO_LIMIT}`);
  if (mended !== text) replaceFileSync(path, mended, { owner: statSync(path) });
}

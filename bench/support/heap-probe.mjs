// Loaded into every service by `--import`. On SIGURG, writes the bytes that a full collection leaves.
import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const file = join(new URL(import.meta.url).searchParams.get("folder"), `${process.pid}`);
let collect;

process.on("SIGURG", () => {
  setFlagsFromString("--expose-gc");
  collect ??= runInNewContext("gc");
  // The second finishes freeing the buffers that the first found dead.
  collect();
  collect();
  const { heapUsed, external } = process.memoryUsage();
  writeFileSync(`${file}.new`, `${heapUsed + external}`);
  renameSync(`${file}.new`, file);
});

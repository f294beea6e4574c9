// Runs on the agents. It is shipped there by main.mjs, so they need no copy of it.
import { readFile } from "node:fs/promises";

async function map({ path, partitions }, signal) {
  const parts = Array.from({ length: partitions }, () => new Map());
  const text = await readFile(path, { encoding: "utf8", signal });
  for (const [word] of text.toLowerCase().matchAll(/\p{L}+/gu)) {
    const counts = parts[word.codePointAt(0) % partitions];
    counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  return parts;
}

function reduce({ parts }) {
  const totals = new Map();
  for (const counts of parts) {
    for (const [word, count] of counts) totals.set(word, (totals.get(word) ?? 0) + count);
  }
  return totals;
}

export default {
  async launch({ id, data, signal }, executor) {
    const result = data.path ? await map(data, signal) : reduce(data);
    executor.status(id, "succeeded", { data: result });
  },
};

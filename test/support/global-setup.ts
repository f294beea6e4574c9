import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/**
 * Gives this run a build folder of its own, which the first test that needs the binary fills. It
 * lies within node_modules, so that the bundle finds its one external package.
 */
export default function setup() {
  const cache = fileURLToPath(new URL("../../node_modules/.cache", import.meta.url));
  mkdirSync(cache, { recursive: true });
  const folder = mkdtempSync(join(cache, "allot-test-"));
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }\n');
  process.env.ALLOT_TEST_BUILD = folder;
  return () => rmSync(folder, { recursive: true, force: true });
}

/** Another build of this checkout, such as an upgrade in place installs. */
import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { allotBin, ROOT } from "./cluster.ts";

export const OTHER_BUILD = "0ther000";

/** Returns its `allot.js`. It differs only in the digest that the build gave `version`. */
export function otherBuildIn(folder: string, version: string): string {
  const dist = join(folder, "dist");
  cpSync(dirname(allotBin()), dist, { recursive: true });
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }\n');
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  for (const name of readdirSync(dist).filter((one) => /\.m?js$/.test(one))) {
    const code = readFileSync(join(dist, name), "utf8");
    writeFileSync(join(dist, name), code.replaceAll(version.split("+")[1], OTHER_BUILD));
  }
  return join(dist, "allot.js");
}

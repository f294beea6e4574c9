/** The folder of an agent's images. */

import { mkdirSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { PRIVATE_FOLDER } from "../folder/layout.ts";
import { orUndefined } from "../system/errors.ts";

/** Private, as an image may hold set-user-id programs that no task should run outside it. */
export function makeImagesFolder(dir: string): string {
  const folder = join(resolve(dir), "images");
  orUndefined(() => mkdirSync(folder, { mode: PRIVATE_FOLDER }));
  return folder;
}

export function namesIn(folder: string): string[] {
  return orUndefined(() => readdirSync(folder)) ?? [];
}

/** An image's folder takes its name once it is whole. */
export function digestsIn(folder: string): string[] {
  const whole = namesIn(folder).filter((name) => /^[0-9a-f]{64}$/.test(name));
  return whole.map((name) => `sha256:${name}`).sort();
}

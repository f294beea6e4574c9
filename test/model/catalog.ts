/** All that the files in `scenarios` export: their `BUGS`, and scenarios under any other name. */
import { readdirSync } from "node:fs";
import type { Bug } from "./broken.ts";
import type { Scenario } from "./scenario.ts";

const folder = new URL("scenarios/", import.meta.url);
const names = readdirSync(folder).sort();
const files = await Promise.all(names.map((name) => import(new URL(name, folder).href)));

export const SCENARIOS = files.flatMap(({ BUGS: _, ...rest }) => Object.values<Scenario>(rest));
export const BUGS: readonly Bug[] = files.flatMap((file) => file.BUGS ?? []);

import { FRAMEWORK_LINK } from "../actors/settings.ts";
import { createBatch } from "../frameworks/batch/batch.ts";
import { type Ports, runActor } from "../runtime/shell.ts";
import { newInstance } from "./folder.ts";
import { type Part, partOf } from "./part.ts";

export function startBatch(ports: Ports): Part {
  const batch = createBatch({ instance: newInstance(), link: FRAMEWORK_LINK });
  return partOf(runActor(batch, ports), () => {});
}

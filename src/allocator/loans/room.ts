import { excess, type Resources } from "../../protocol/resources.ts";
import type { Node } from "../state.ts";

/**
 * What an application may have of a node's room. Its services may never end, and a borrower cannot
 * move, so they leave enough for each borrower to run in its turn.
 */
export function besideBorrowers(node: Node, room: Resources): Resources {
  let cpus = 0;
  for (const { borrowing, slot, queued } of node.grants) {
    // One that waits for memory may be waiting for this very application to start.
    if (borrowing && !slot?.loan?.outgrown)
      cpus = Math.max(cpus, (slot ?? queued?.demand)?.resources.cpus ?? 0);
  }
  return cpus === 0 ? room : excess(room, { cpus });
}

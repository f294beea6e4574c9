/** What a shell does with its journal, and what the disk does. */
import type { Effect } from "../../src/actors/actor.ts";
import type { Part } from "./graph.ts";
import { recordOutcomes } from "./invariants.ts";
import type { Move } from "./move.ts";
import { recordsOf, type Write } from "./world.ts";

export function open(move: Move, service: number): void {
  const { world, model } = move;
  const { disk } = model.services[service];
  const { term } = world.shells[service].value.journal;
  const before = world.disks[disk].value;
  if (before.term > term) return fence(move, service);
  world.disks[disk] = model.pool.of({
    ...before,
    term,
    writer: world.lives[service].actor.address,
  });
  move.changeShell(service, { journal: { term, isOpen: true } });
  if (before.snapshot !== null) move.see(`${model.services[service].kind} read a snapshot`);
  const opened = model.memo("opened", world.disks[disk], () => {
    const snapshot = before.snapshot?.value ?? null;
    return model.inputs({ type: "opened", term, snapshot, records: recordsOf(before.records) });
  });
  move.post(model.letter(service, opened), !model.scenario.slow?.openings);
}

/** Ends the oldest write. `isConfirmed`: the process lives to hear of it. */
export function finishWrite(move: Move, service: number, isConfirmed: boolean): void {
  const { writes, isStalled } = move.world.shells[service].value;
  move.changeShell(service, { writes: writes.slice(1), isStalled: undefined });
  if (write(move, service, writes[0], isConfirmed) && isStalled && isConfirmed)
    move.post(move.model.letter(service, move.model.inputs({ type: "unstalled" })), true);
}

/** Whether the journal was still this process's. */
export function write(move: Move, service: number, group: Write, isConfirmed: boolean): boolean {
  const { world, model } = move;
  const { disk, kind } = model.services[service];
  const before = world.disks[disk].value;
  if (before.writer !== world.lives[service].actor.address) {
    if (isConfirmed) fence(move, service);
    return false;
  }
  world.disks[disk] = model.pool.of({ ...before, records: [...before.records, ...group.records] });
  if (kind === "batch") recordOutcomes(move, recordsOf(group.records));
  if (isConfirmed) for (const effect of group.held) move.perform(service, effect, false);
  return true;
}

/** Whether its state stands for just what the journal holds, and that is more than a snapshot. */
export function canCompact(
  { world, model }: Pick<Move, "world" | "model">,
  service: number,
): boolean {
  const { journal, writes } = world.shells[service].value;
  if (!journal?.isOpen || writes.length > 0) return false;
  const { writer, records } = world.disks[model.services[service].disk].value;
  return writer === world.lives[service].actor.address && records.length > 0;
}

export function compact({ world, model }: Move, service: number): void {
  const { disk } = model.services[service];
  const snapshot = model.lives.snapshot(world.lives[service]);
  world.disks[disk] = model.pool.of({ ...world.disks[disk].value, snapshot, records: [] });
}

/** The disk is full. All that waits, and all that follows, is stored in one group or not at all. */
export function stall(move: Move, service: number): void {
  const { writes } = move.world.shells[service].value;
  const records = writes.flatMap((one) => one.records);
  const isKept = ({ value }: Part<Effect>): boolean => !(value.type === "send" && value.revocable);
  const held = writes.flatMap((one) => one.held).filter(isKept);
  move.changeShell(service, { writes: [{ records, held }], isStalled: true });
  const unstored = recordsOf(records);
  move.deliver(service, move.model.inputs({ type: "stalled", problem: "no space", unstored }));
}

function fence(move: Move, service: number): void {
  const { model, world } = move;
  const { term } = world.shells[service].value.journal;
  move.changeShell(service, { journal: null, writes: [], isStalled: undefined });
  move.see(`${model.services[service].kind} fenced`);
  move.postFirst(model.letter(service, model.inputs({ type: "fenced", term })));
}

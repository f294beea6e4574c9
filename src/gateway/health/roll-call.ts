/** Asks all masters and schedulers who they are. It needs no leader, and no store. */
import { setTimeout as sleep } from "node:timers/promises";
import { type Address, kindOf, MASTERS, nameOf } from "../../protocol/address.ts";
import { ROLL_CALL, type Vitals, vitalsSchema } from "../../protocol/census.ts";
import { decodeFrame, encodeFrame } from "../../protocol/codec.ts";
import type { Bus } from "../../runtime/ports.ts";

/** Silence is counted in calls, so that a gateway that was itself held up misses nobody. */
const MAX_CALLS = 6;
const POLLS_PER_CALL = 10;
const POLL_MS = 25;

export interface Roll {
  /** By name. */
  readonly masters: Map<string, Vitals>;
  /** By instance, as those on different machines share a name. */
  readonly schedulers: Map<string, Vitals>;
  /** The names of the standby masters that are on the bus, of whatever release. */
  readonly standbys: Set<string>;
}

/** Resolves once `isWhole` holds, or else in 1.5 s. `self` is an address of this call's own. */
export async function callRoll(
  bus: Bus,
  self: Address,
  isWhole: (roll: Roll) => boolean,
): Promise<Roll> {
  const roll: Roll = { masters: new Map(), schedulers: new Map(), standbys: new Set() };
  const call = encodeFrame({ type: "request", id: "", request: { type: "rollCall" } });
  // The first release knows no roll call, but its standbys refuse a session that they never had.
  const knock = encodeFrame({ type: "data", epoch: 0, session: 0, seq: 0, ack: 0, messages: [] });
  const unsubscribe = bus.subscribe(self, (from, payload) => hear(roll, from, payload));
  try {
    for (let polls = 0; polls < MAX_CALLS * POLLS_PER_CALL; polls++) {
      if (polls % POLLS_PER_CALL === 0) {
        for (const group of Object.values(ROLL_CALL)) bus.publish(group, self, call);
        if (polls > 0) bus.publish(MASTERS, self, knock);
      }
      await sleep(POLL_MS);
      if (isWhole(roll)) break;
    }
  } finally {
    unsubscribe();
  }
  return roll;
}

function hear(roll: Roll, from: Address, payload: Uint8Array): void {
  const decoded = decodeFrame(payload);
  if (!("frame" in decoded)) return;
  const { frame } = decoded;
  if (frame.type === "reset" && kindOf(from) === "master") roll.standbys.add(nameOf(from));
  if (frame.type !== "reply" || !("result" in frame.answer)) return;
  const { data: vitals } = vitalsSchema.safeParse(frame.answer.result);
  if (vitals === undefined) return;
  if (from === ROLL_CALL.masters) roll.masters.set(vitals.name, vitals);
  else if (from === ROLL_CALL.schedulers) roll.schedulers.set(vitals.instance, vitals);
}

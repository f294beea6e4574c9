/** One master's machine in a rotation: it stores its state, and then catches up with it. */
import { createHmac, timingSafeEqual } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import type { OwnRotation, RotationOrder } from "../../api/rotation.ts";
import { HttpError } from "../../gateway/http/errors.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import {
  isNews,
  type KeyKind,
  movedOn,
  type Rotation,
  stepOf,
} from "../../statecharts/rotation.ts";
import { newSecret } from "../state/folder.ts";
import { keysFormat } from "../state/formats.ts";
import { withLock } from "../state/processes.ts";
import { derive } from "../trust/accounts.ts";
import { type Authority, nextAuthority } from "../trust/certificates.ts";
import { busKeysOf, busRotationOf, caRotationOf, readKeys, writeKeys } from "../trust/key-files.ts";
import type { AccountsKeeper } from "./accounts-keeper.ts";
import { writeCertificates } from "./files.ts";
import { reloadNats } from "./reload.ts";

export type AnyRotation = Rotation<string | Authority>;

const orderSchema = z.discriminatedUnion("type", [
  /** Move on if you are at this step, and then tell the others where you are. */
  z.object({ type: z.literal("moveOn"), from: z.int() }),
  /** `keys` is a keys.json that holds this rotation alone. */
  z.object({ type: z.literal("take"), keys: z.unknown() }),
]);
export type Order = z.infer<typeof orderSchema>;

function proofOf(secret: string, kind: KeyKind, order: string): Buffer {
  return createHmac("sha256", derive(secret, "rotation")).update(`${kind} ${order}`).digest();
}

export function signOrder(dir: string, kind: KeyKind, order: Order): RotationOrder {
  const text = JSON.stringify(order);
  return { order: text, proof: proofOf(busKeysOf(dir).inUse, kind, text).toString("hex") };
}

/** An admin's token alone must not put a key of its holder's choice into the cluster. */
export function checkOrder(dir: string, kind: KeyKind, { order, proof }: RotationOrder): Order {
  const isBy = (secret: string): boolean =>
    timingSafeEqual(proofOf(secret, kind, order), Buffer.from(proof, "hex"));
  if (busKeysOf(dir).trusted.some(isBy)) return orderSchema.parse(JSON.parse(order));
  throw new HttpError("forbidden", "only a master of this cluster may order this");
}

export function takeOrder(kind: KeyKind, rotation: AnyRotation): Order {
  return { type: "take", keys: keysFormat.write({ [kind]: rotation }) };
}

/** A server with tens of thousands of connections takes longer over a change than a caller waits. */
const REPORT_MS = 5000;

/** This process's tries to apply a step. */
interface Try {
  readonly step: number;
  /** Null once it is applied, and undefined until the first try has ended. */
  problem: string | null | undefined;
  running?: Promise<void> | undefined;
}

export class OwnMachine {
  readonly #dir: string;
  readonly #accounts: AccountsKeeper;
  readonly #log: Logger;
  readonly #tries = new Map<KeyKind, Try>();

  constructor(dir: string, accounts: AccountsKeeper, log: Logger) {
    this.#dir = dir;
    this.#accounts = accounts;
    this.#log = log;
  }

  read(kind: KeyKind): AnyRotation {
    const rotation = kind === "bus" ? busRotationOf(this.#dir) : caRotationOf(this.#dir);
    if (rotation) return rotation;
    throw new HttpError(
      "conflict",
      "this cluster has no authority, as `allot init` did not make it",
    );
  }

  /** It first tries to catch up, if a crash or a failure has kept it from that. */
  async report(kind: KeyKind): Promise<OwnRotation> {
    const { generation, state } = this.read(kind);
    if (state === "steady") return { generation, state, problem: null };
    const step = stepOf({ generation, state });
    const last = this.#tries.get(kind);
    const current: Try = last?.step === step ? last : { step, problem: undefined };
    this.#tries.set(kind, current);
    if (current.problem !== null) {
      current.running ??= this.#apply()
        .then(() => null, messageOf)
        .then((problem) => void Object.assign(current, { problem, running: undefined }));
      await Promise.race([current.running, sleep(REPORT_MS, undefined, { ref: false })]);
    }
    if (current.problem !== undefined) return { generation, state, problem: current.problem };
    return { generation, state, problem: "NATS is still taking the change", isBusy: true };
  }

  /** Stores what the order brings, unless it is late. */
  store(kind: KeyKind, order: Order): Promise<void> {
    const dir = this.#dir;
    return withLock(dir, "files", async () => {
      const own = this.read(kind);
      const next: AnyRotation | undefined =
        order.type === "take"
          ? keysFormat.read(order.keys)[kind]
          : movedOn(own, order.from, await freshKey(own.newest));
      if (next === undefined || !isNews(own, next)) return;
      writeKeys(dir, { ...readKeys(dir), [kind]: next });
      this.#log.info({ key: kind, generation: next.generation, state: next.state }, "rotating");
    });
  }

  async #apply(): Promise<void> {
    await writeCertificates(this.#dir);
    await this.#accounts.update();
    await reloadNats(this.#dir, this.#log);
  }
}

async function freshKey(old: string | Authority): Promise<string | Authority> {
  return typeof old === "string" ? newSecret() : nextAuthority(old);
}

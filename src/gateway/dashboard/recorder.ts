/** Every gateway samples the cluster's use. The one beside the leader also stores what it has. */
import type { Overview } from "../../protocol/overview.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import type { Blobs } from "../../runtime/ports.ts";
import { lazily } from "../../runtime/retry.ts";
import { History, SAMPLE_EVERY_MS } from "./history.ts";
import { ifPrompt } from "./prompt.ts";
import type { Range, UseHistory } from "./wire.ts";

const SAMPLES_PER_SAVE = 12;

export interface RecorderOptions {
  /** Of the master beside it. */
  readonly name: string;
  readonly blobs: Blobs;
  readonly log: Logger;
  readonly isDiskLow?: (() => boolean) | undefined;
}

export class Recorder {
  readonly #options: RecorderOptions;
  readonly #overview: () => Promise<Overview>;
  readonly #history = new History();
  readonly #sampling: NodeJS.Timeout;
  #isBesideLeader = false;
  #unsaved = 0;
  #saving: Promise<void> | undefined;

  /** On first use, so that it adds nothing to a master's start. */
  readonly #load = lazily(async () => {
    const { loadHistory } = await import("./history-store.ts");
    const earlier = await loadHistory(this.#options.blobs);
    if (earlier) this.#history.prepend(earlier, Date.now());
    return true;
  });

  constructor(options: RecorderOptions, overview: () => Promise<Overview>) {
    this.#options = options;
    this.#overview = overview;
    this.#sampling = setInterval(() => this.sample(), SAMPLE_EVERY_MS).unref();
  }

  async sample(): Promise<void> {
    const overview = await this.#overview().catch(() => null);
    this.#history.record(Date.now(), overview);
    this.#isBesideLeader = overview?.leader === this.#options.name;
    if (++this.#unsaved >= SAMPLES_PER_SAVE) await this.#save();
  }

  async read(resource: string, range: Range): Promise<UseHistory> {
    const loading = ifPrompt(this.#load());
    const [present, isWhole = false] = await Promise.all([this.#overview(), loading]);
    return { ...this.#history.read(resource, range, Date.now(), present), isWhole };
  }

  async close(): Promise<void> {
    clearInterval(this.#sampling);
    if (this.#unsaved > 0) await ifPrompt(this.#save());
  }

  /** Never before what is stored has been read, which it would replace. */
  async #save(): Promise<void> {
    const { blobs, log, isDiskLow } = this.#options;
    if (!this.#isBesideLeader) return;
    this.#unsaved = 0;
    this.#saving ??= this.#load()
      .then(() => import("./history-store.ts"))
      .then(({ saveHistory }) =>
        isDiskLow?.() ? undefined : saveHistory(blobs, this.#history.samples),
      )
      .catch((error) => log.warn({ problem: messageOf(error) }, "cannot store the history of use"))
      .finally(() => {
        this.#saving = undefined;
      });
    await this.#saving;
  }
}

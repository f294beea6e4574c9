import { ServiceError } from "../settings/options.ts";
import { readBusAccess } from "../state/folder.ts";
import { runningServices, type Service } from "../state/processes.ts";
import { type Launched, launch, serviceEnvironment } from "./launch.ts";
import { startNatsServer } from "./nats-server.ts";
import { START_TIMEOUT_MS, within } from "./readiness.ts";

/** Starts services that are missing, and notices as soon as one of them fails. */
export class Startup {
  readonly #dir: string;
  readonly #launched: Launched[] = [];

  constructor(dir: string) {
    this.#dir = dir;
  }

  get started(): Service[] {
    return this.#launched.map(({ service }) => service);
  }

  /** Those of `names` that do not run. */
  missing(kind: Service["kind"], names: readonly string[]): string[] {
    const running = runningServices(this.#dir).filter((service) => service.kind === kind);
    return names.filter((name) => !running.some((service) => service.name === name));
  }

  async nats(): Promise<void> {
    if (this.missing("nats", ["nats"]).length === 0) return;
    const launched = await startNatsServer(this.#dir);
    if (launched) this.#launched.push(launched);
  }

  start(kind: Service["kind"], names: readonly string[]): void {
    const env = serviceEnvironment(readBusAccess(this.#dir));
    for (const name of this.missing(kind, names)) {
      this.#launched.push(launch(this.#dir, { kind, name }, env));
    }
  }

  /** Waits until all that was started says that it is ready. */
  async ready(): Promise<void> {
    const allReady = Promise.all(this.#launched.map(({ ready }) => ready));
    if (await within(START_TIMEOUT_MS, this.unlessOneFails(allReady))) return;
    throw new ServiceError(
      "failed",
      `The services did not start within ${START_TIMEOUT_MS / 1000} s. See ${this.#dir}/logs`,
    );
  }

  async unlessOneFails(work: Promise<unknown>): Promise<void> {
    const failures = this.#launched.map(({ failure }) => failure);
    const failure = await Promise.race([work.then(() => undefined), ...failures]);
    if (failure) throw failure;
  }

  release(): void {
    for (const launched of this.#launched) launched.release();
  }
}

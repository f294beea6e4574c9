/** Gathers all that is wrong with a job's options, so that it can be said at once. */
import { InputError } from "../errors.ts";
import { type Header, MAX_COMPLAINTS } from "./directives.ts";
import type { Directives } from "./table.ts";

export class Reading {
  readonly directives: Directives;
  readonly #header: Header;
  /** By option, so that one which is read twice is named once. */
  readonly #refusals = new Map<string, string>();
  readonly #notices = new Map<string, string>();

  constructor(header: Header) {
    this.directives = header.directives;
    this.#header = header;
  }

  has(name: string): boolean {
    return this.directives.has(name);
  }

  text(name: string): string | undefined {
    return this.directives.get(name)?.value;
  }

  /** Undefined if it is not given, or is refused. */
  read<Value>(name: string, parse: (text: string) => Value): Value | undefined {
    const directive = this.directives.get(name);
    try {
      return directive && parse(directive.value);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.#refusals.set(name, `${directive?.place}: ${error.problem}`);
      return undefined;
    }
  }

  /** `words` follow the option's place, as in "job.sh:3: --reboot is not supported". */
  refuse(name: string, words: string): void {
    this.#refusals.set(name, `${this.directives.get(name)?.place} ${words}`);
  }

  note(name: string, words: string): void {
    this.#notices.set(name, `${this.directives.get(name)?.place} ${words}`);
  }

  refuseTogether(...names: string[]): void {
    const [first, ...others] = names.filter((name) => this.has(name));
    for (const name of others) this.refuse(name, `cannot go with --${first}`);
  }

  /** Throws if anything was refused, with a line for each. Otherwise returns the notices. */
  finish(): string[] {
    const refusals = this.#inOrder(this.#header.refusals, this.#refusals);
    if (refusals.length > 0) throw new InputError(refusals.join("\n"));
    return this.#inOrder(this.#header.notices, this.#notices);
  }

  /** Each starts with its place, so that is how they sort. */
  #inOrder(ofLines: readonly string[], ofOptions: ReadonlyMap<string, string>): string[] {
    const lineOf = (text: string): number => Number(/:(\d+): /.exec(text)?.[1] ?? 0);
    const all = [...ofLines, ...ofOptions.values()];
    return all.sort((a, b) => lineOf(a) - lineOf(b)).slice(0, MAX_COMPLAINTS);
  }
}

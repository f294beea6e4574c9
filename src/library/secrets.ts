import type { Api } from "../client/api.ts";
import type { Secret, SecretOptions } from "../protocol/secrets.ts";
import { refuseUnknown } from "./checked.ts";

/** Values that jobs name in `secrets`, and that only their tasks are given. */
export interface Secrets {
  /** Stores it, or replaces its value. Tasks that run keep the old one. */
  set(name: string, value: string, options?: SecretOptions): Promise<Secret>;
  /** Yours and your roles', without their values. */
  list(options?: SecretOptions): Promise<Secret[]>;
  /** It is refused while an unended job or a schedule uses it. */
  remove(name: string, options?: SecretOptions): Promise<void>;
}

/** @internal */
export function secretsOf({ secrets }: Api): Secrets {
  const checked = (options: SecretOptions = {}): SecretOptions => {
    refuseUnknown(options, ["role", "user"]);
    return options;
  };
  return {
    set: async (name, value, options) => secrets.set(name, value, checked(options)),
    list: async (options) => secrets.list(checked(options)),
    remove: async (name, options) => void (await secrets.remove(name, checked(options))),
  };
}

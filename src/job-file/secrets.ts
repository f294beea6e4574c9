/** The value of `secrets`. No message quotes a secret's name, which may be its value by mistake. */
import { MAX_SECRETS_OF_COMPONENT, SECRET_NAME, SECRET_NAME_RULE } from "../protocol/secrets.ts";
import { InputError, quote, within } from "./errors.ts";
import { readPairs, readText } from "./values.ts";

export function readSecrets(value: unknown): Record<string, string> {
  const secrets: Record<string, string> = {};
  for (const [variable, typed] of readPairs(value, "PGPASSWORD=db-password")) {
    if (!/^[A-Za-z_]\w{0,254}$/.test(variable) || variable === "__proto__")
      throw new InputError(`${quote(variable)} cannot name a variable`);
    if (variable.startsWith("ALLOT_") && variable !== "ALLOT_TOKEN")
      throw new InputError("allot sets the variables that start with ALLOT_", [variable]);
    if (Object.hasOwn(secrets, variable)) throw new InputError("is given twice", [variable]);
    const name = within(variable, () => readText(typed));
    if (!SECRET_NAME.test(name))
      throw new InputError(`must be the name of a secret: ${SECRET_NAME_RULE}`, [variable]);
    secrets[variable] = name;
  }
  return secrets;
}

/** A flag adds to the file's. `env` has the variables that the job names. */
export function secretsOf(
  all: Record<string, string>,
  env: ReadonlyMap<string, unknown> | undefined,
): Record<string, string> | undefined {
  const variables = Object.keys(all);
  if (variables.length > MAX_SECRETS_OF_COMPONENT)
    throw new InputError(`a component may have at most ${MAX_SECRETS_OF_COMPONENT}`, ["secrets"]);
  const twice = variables.find((variable) => env?.has(variable));
  if (twice !== undefined) throw new InputError("is in env too", ["secrets", twice]);
  return variables.length > 0 ? all : undefined;
}

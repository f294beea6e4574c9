import { InputError } from "../errors.ts";

/** Of `--export`. `named` holds `NAME` and `NAME=VALUE`. */
export function readExport(text: string): { isAll: boolean; named: string[] } {
  const [first = "", ...rest] = text.split(",");
  const isAll = first.toUpperCase() === "ALL";
  const isKeyword = isAll || /^(NONE|NIL)$/i.test(first);
  if (isKeyword && !isAll && rest.length > 0) throw new InputError("NONE takes no variables");
  return { isAll, named: (isKeyword ? rest : [first, ...rest]).filter(Boolean) };
}

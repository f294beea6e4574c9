/** An agent's attribute may have several values, and a constraint may ask for several at once. */

/** The partition of all agents, unless some declare one of that name. */
export const WHOLE_CLUSTER = "all";

/** Of `gpu,all`. */
export function valuesOf(attribute: string | undefined): string[] {
  return attribute === undefined ? [] : attribute.split(",");
}

/** Whether any of `wanted` will do. One like `ib&ssd` needs both. */
export function meets(attribute: string | undefined, wanted: readonly string[]): boolean {
  if (attribute === undefined) return false;
  if (wanted.includes(attribute)) return true;
  if (!attribute.includes(",")) return false;
  const values = valuesOf(attribute);
  const has = (value: string): boolean => values.includes(value);
  return wanted.some((one) => has(one) || one.split("&").every(has));
}

import { checkHost } from "../../host/doctor.ts";
import { printJson } from "../display/streams.ts";
import { printFacts } from "../display/table.ts";
import type { CommonFlags } from "../flags.ts";

/** Every feature is optional, so a missing one is no failure. */
export async function doctor(_: string[], flags: CommonFlags): Promise<void> {
  const checks = await checkHost();
  if (flags.json) return printJson(checks);
  return printFacts(
    checks.flatMap(({ feature, available, detail, remedy }) => [
      [feature, `${available ? "yes" : "no"}: ${detail}`, available ? "green" : "yellow"] as const,
      ["", remedy && `to get it: ${remedy}`] as const,
    ]),
  );
}

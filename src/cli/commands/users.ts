import type { RemovedUser } from "../../api/users.ts";
import type { Api } from "../../client/api.ts";
import { connect } from "../connect.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
import { plural } from "../display/words.ts";
import type { CommonFlags } from "../flags.ts";

export async function removeUser(
  [name = ""]: string[],
  flags: CommonFlags & { readonly purge?: true },
): Promise<void> {
  const api = await connect(flags);
  const removed = await api.people.removeUser(name);
  const { tokens, schedules, cancelled, frameworks, kept, warnings } = removed;
  for (const warning of warnings) notice(`warning: ${warning}`);
  const found = [tokens, schedules, frameworks, ...Object.values(kept)].flat().length + cancelled;
  if (found === 0) notice(`nothing here is ${name}'s: see \`allot token list\` for users' names`);
  if (!flags.json) {
    await printLines(
      `revoked ${plural(tokens.length, "token")}, removed ${plural(schedules.length, "schedule")}, ` +
        `cancelled ${plural(cancelled, "job")} and stopped ${plural(frameworks.length, "framework")}`,
    );
  }
  if (flags.purge) await purge(api, removed);
  const { secrets, volumes, images } = kept;
  if (flags.json) {
    const purged = { kept: { secrets: [], volumes: [], images }, deleted: { secrets, volumes } };
    return printJson({ ...removed, ...(flags.purge && purged) });
  }
  const line = (what: string, names: string[], hint = ""): string[] =>
    names.length > 0 ? [`${what}: ${names.join(", ")}${hint}`] : [];
  const [verb, hint] = flags.purge ? ["deleted", ""] : ["kept", "; --purge deletes them"];
  const lines = [
    ...line(`${verb} their secrets`, secrets, hint),
    ...line(`${verb} their volumes`, volumes, hint),
    ...line("kept their images, which others may use", images),
  ];
  if (lines.length > 0) await printLines(...lines);
}

async function purge(api: Api, { name: user, kept }: RemovedUser): Promise<void> {
  for (const secret of kept.secrets) await api.secrets.remove(secret, { user });
  for (const { name, job } of await api.services.listVolumes(user)) {
    // It was cancelled, and has its volume for the rest of its grace.
    if (job !== null) await api.waitJob(job);
    await api.services.removeVolume(name, user);
  }
}

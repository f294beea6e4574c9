import type { Command } from "commander";
import { define, type Invocation } from "./common.ts";

export function addRoles(role: Command, invocation: Invocation): void {
  const load = () => import("../commands/roles.ts");
  define(
    invocation,
    role
      .command("list")
      .description("list roles, with what each uses")
      .option("--default", "show the defaults instead"),
    {
      examples: ["allot role list", "allot role list --default"],
      load: async () => (await load()).listRoles,
    },
  );
  define(
    invocation,
    role
      .command("set")
      .description('change a role\'s settings; "none" removes one')
      .argument("[name]", "the role, which need not exist yet")
      .option("--default", "for every role that has no such setting of its own")
      .option("--weight <w>", "its share, against other roles' weights (default: 1)")
      .option("--guarantee <resources>", "what it can always get back, like cpus=4,mem=8G")
      .option("--limit <resources>", "the most that it may use")
      .option("--reclaim-after <duration>", "take back its fair share after waiting this long")
      .option("--default-mem <size>", "for tasks that name no memory")
      .option("--default-time-limit <duration>", "for tasks that name no time limit")
      .option("--max-time-limit <duration>", "the longest time limit that it may ask for"),
    {
      examples: [
        "allot role set research --weight 3",
        "allot role set web --guarantee cpus=4,mem=8G --limit none",
        "allot role set --default --limit cpus=64 --max-time-limit 2d",
      ],
      load: async () => (await load()).setRole,
    },
  );
  define(
    invocation,
    role
      .command("remove")
      .description("forget a role that has no work left, with its settings")
      .argument("<name>", "as in `allot role list`"),
    { examples: ["allot role remove research"], load: async () => (await load()).removeRole },
  );
}

export function addUsers(user: Command, invocation: Invocation): void {
  define(
    invocation,
    user
      .command("remove")
      .description(
        "revoke their tokens, and end all their jobs, services, schedules and frameworks",
      )
      .argument("<name>", "as in `allot token list`")
      .option("--purge", "also delete their secrets and volumes"),
    {
      examples: ["allot user remove ann", "allot user remove ann --purge"],
      load: async () => (await import("../commands/users.ts")).removeUser,
    },
  );
}

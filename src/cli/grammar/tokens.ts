import type { Command } from "commander";
import { collect, define, type Invocation } from "./common.ts";

const code = () => import("../commands/tokens.ts");

export function addTokens(program: Command, invocation: Invocation): void {
  const token = program.command("token").description("give and take back access to the cluster");
  define(
    invocation,
    token
      .command("create")
      .description("make a token, and print it this once")
      .option("--user <name>", "whom it names: the Unix user that their tasks run as")
      .option("--role <role>", "a role that they may use besides their own", collect)
      .option("--admin", "they may do anything, as root included")
      .option("--read-only", "it can change nothing: for a proxy, or Prometheus")
      .option("--expires <duration>", "it ends after this long, like 90d")
      .option("--agent", "for machines to join with, in place of a user's"),
    {
      examples: ["allot token create --user ann --role lab", "allot token create --agent > join"],
      load: async () => (await code()).createToken,
    },
  );
  define(invocation, token.command("list").description("list tokens, without their secrets"), {
    examples: ["allot token list"],
    load: async () => (await code()).listTokens,
  });
  define(
    invocation,
    token
      .command("revoke")
      .description("end a token at once; its user's jobs run on")
      .argument("<id>", "as in `allot token list`"),
    {
      examples: ["allot token revoke 3f9c2a71b04e"],
      load: async () => (await code()).revokeToken,
    },
  );
  define(
    invocation,
    token
      .command("release")
      .description("admit tokens that a restore or a repair has put on hold")
      .argument("[id...]", "as in `allot token list`")
      .option("--all", "every token that is on hold"),
    {
      examples: ["allot token release 3f9c2a71b04e", "allot token release --all"],
      load: async () => (await code()).releaseTokens,
    },
  );
  define(
    invocation,
    program
      .command("audit")
      .description("list what admins did and what anyone was refused, newest first")
      .option("--user <name>", "only this user's")
      .option("--since <date>", "all from this day in UTC on, like 2025-03-01")
      .option("--all", "not only the newest 100"),
    {
      examples: [
        "allot audit",
        "allot audit --since 2025-03-01",
        "allot audit --user ann --all --json",
      ],
      load: async () => (await code()).listAudit,
    },
  );
}

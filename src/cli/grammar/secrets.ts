import type { Command } from "commander";
import { define, type Invocation } from "./common.ts";

export function addSecrets(secret: Command, invocation: Invocation): void {
  const load = () => import("../commands/secrets.ts");
  const command = (name: string, description: string): Command =>
    secret
      .command(name)
      .description(description)
      .option("--role <role>", "the role's, which all its jobs may use")
      .option("--user <name>", "for an admin: another user's");
  define(
    invocation,
    command("set", "store a secret, or replace it; its value comes from stdin").argument(
      "<name>",
      "as jobs will name it",
    ),
    {
      examples: ["allot secret set db-password", "allot secret set tls-key --role shop < key.pem"],
      load: async () => (await load()).setSecret,
    },
  );
  define(invocation, command("list", "list your secrets and your roles', without their values"), {
    examples: ["allot secret list"],
    load: async () => (await load()).listSecrets,
  });
  define(
    invocation,
    command("remove", "delete a secret that no job or schedule uses").argument(
      "<name>",
      "as in `allot secret list`",
    ),
    {
      examples: ["allot secret remove db-password"],
      load: async () => (await load()).removeSecret,
    },
  );
}

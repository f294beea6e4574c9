import { isUtf8 } from "node:buffer";
import { createInterface } from "node:readline";
import { InputError } from "../../job-file/errors.ts";
import { MAX_SECRET_BYTES, type Secret, type SecretOptions } from "../../protocol/secrets.ts";
import { connect } from "../connect.ts";
import { printJson, printLines } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { localTime } from "../display/words.ts";
import type { CommonFlags } from "../flags.ts";

type Flags = CommonFlags & SecretOptions;

const COLUMNS: readonly Column<Secret>[] = [
  { title: "NAME", cell: ({ name }) => name },
  { title: "USER", cell: ({ user }) => user, shrinks: true },
  { title: "ROLE", cell: ({ role }) => role, shrinks: true },
  { title: "SET", cell: ({ setAt }) => localTime(setAt) },
  { title: "BY", cell: ({ setBy }) => setBy, shrinks: true },
];

export async function setSecret([name = ""]: string[], flags: Flags): Promise<void> {
  const api = await connect(flags);
  const value = await (process.stdin.isTTY ? askUnseen() : readPiped());
  const secret = await api.secrets.set(name, value, flags);
  await (flags.json ? printJson(secret) : printLines(`secret ${secret.name} is set`));
}

/** With no output, readline takes the keys and shows none. */
async function askUnseen(): Promise<string> {
  const lines = createInterface({ input: process.stdin, terminal: true, historySize: 0 });
  lines.once("SIGINT", () => {
    lines.close();
    process.kill(process.pid, "SIGINT");
  });
  process.stderr.write("value (not shown): ");
  const typed: string[] = [];
  // The lines of one paste all arrive before the close takes effect.
  lines.on("line", (line) => typed.push(line) === 1 && setImmediate(() => lines.close()));
  await new Promise((resolve) => lines.once("close", resolve));
  process.stderr.write("\n");
  if (typed.length > 1) throw new InputError("a value of several lines must come from a file");
  return typed[0] ?? "";
}

/** One line loses its end, which `echo` adds. Several, as of a key, stay as they are. */
async function readPiped(): Promise<string> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of process.stdin) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length > MAX_SECRET_BYTES + "\r\n".length)
      throw new InputError(`a secret may have at most ${MAX_SECRET_BYTES / 1024} KiB`);
  }
  if (!isUtf8(bytes)) throw new InputError("a secret must be UTF-8: encode it, as with base64");
  return bytes.toString().replace(/^([^\n]*?)\r?\n$/, "$1");
}

export async function listSecrets(_: string[], flags: Flags): Promise<void> {
  const secrets = await (await connect(flags)).secrets.list(flags);
  const none = "no secrets; add one with `allot secret set NAME`";
  await printList(secrets, COLUMNS, { json: flags.json, none });
}

export async function removeSecret([name = ""]: string[], flags: Flags): Promise<void> {
  const removed = await (await connect(flags)).secrets.remove(name, flags);
  await (flags.json ? printJson(removed) : printLines(`secret ${removed.name} is removed`));
}

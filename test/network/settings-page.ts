/** docs/settings.md, drawn from the table of settings. */
import { fileURLToPath } from "node:url";
import { SECTIONS, SETTINGS } from "../../src/services/settings/table.ts";

export const PAGE = fileURLToPath(new URL("../../docs/settings.md", import.meta.url));

const INTRODUCTION = `# Settings

<!-- Written by \`npx vitest run test/network/settings -u\`, from src/services/settings/table.ts. -->

A service takes each setting from its flag, else from its variable, else from a YAML file. The file is the one
that \`--config\` or \`ALLOT_CONFIG\` names, or \`allot.yaml\` in the state folder. It is read at the start.

\`\`\`yaml
# allot.yaml
port: 7070
agentLostAfter: 5m
attributes: { rack: a, disk: ssd }
resources: { licence: 2 }
lanes: ["cpus=1:30s"]
\`\`\`

One file serves every service of a machine: each checks all of it, and uses the keys that are its own. An unknown
key or a bad value is refused, with its line. A relative path in the file starts from the file's folder.

A switch is \`true\` or \`false\` in the file and in a variable. Where a flag may be repeated, the file takes a
list or a map, and the variable takes words with spaces between. \`up\` remembers what it was given, for when it is
run again.
`;

const OTHERS = `## Other variables

| Variable | Meaning |
| --- | --- |
| \`ALLOT_DIR\` | The [state folder](operating.md#the-state-folder); by default \`$XDG_STATE_HOME/allot\` |
| \`ALLOT_NATS_USER\`, \`ALLOT_NATS_PASSWORD\` | For a server that \`--nats\` names |
| \`ALLOT_CRIU\`, \`ALLOT_CRIU_ANY_USER\` | For an agent that [moves containers](containers.md) |

## Clients

The command line and the library read \`$XDG_CONFIG_HOME/allot/config.yaml\` unless \`ALLOT_URL\` or \`ALLOT_DIR\` is
set. With none of these, they use the local cluster.

| Key | Variable | Meaning |
| --- | --- | --- |
| \`url\` | \`ALLOT_URL\` | The gateways, with commas between. \`--url\` overrides both |
| \`token\` | \`ALLOT_TOKEN\` | From \`allot token create\`. The variable holds for a local cluster too |
| \`ca\` | \`ALLOT_CA\` | The path of the cluster's \`ca.pem\`. The key may hold the certificate itself |
`;

function section({ title, of }: (typeof SECTIONS)[number]): string {
  const commands = of.map((name) => `\`${name === "up" ? name : `${name} start`}\``);
  const rows = SETTINGS.filter((row) => row.section === title).map((row) => {
    const flag = row.value ? `${row.flag} ${row.value.toUpperCase()}` : row.flag;
    const about = row.about.replace(/^./, (c) => c.toUpperCase()).replace(/--[\w-]+/g, "`$&`");
    return `| \`${row.key}\` | \`${flag}\` | \`${row.variable}\` | ${row.default ?? ""} | ${about} |`;
  });
  const header = [
    "| Key | Flag | Variable | Default | Meaning |",
    "| --- | --- | --- | --- | --- |",
  ];
  return [`## ${title}`, "", `For ${commands.join(", ")}.`, "", ...header, ...rows, ""].join("\n");
}

export function drawSettings(): string {
  return [INTRODUCTION, ...SECTIONS.map(section), OTHERS].join("\n");
}

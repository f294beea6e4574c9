/** What an administrator writes, or copies from one machine to another. */
import { createHash } from "node:crypto";
import { READERS } from "../../../src/cli/settings/values.ts";
import { parseConfig, readSettingsFile } from "../../../src/client/config.ts";
import { AllotError } from "../../../src/client/errors.ts";
import { InputError } from "../../../src/job-file/errors.ts";
import { parseNatsUrls } from "../../../src/services/local/nats-server.ts";
import { ServiceError } from "../../../src/services/settings/options.ts";
import { formatInvitation, parseInvitation } from "../../../src/services/trust/invitation.ts";
import type { Target } from "../inputs.ts";
import { toYaml, YAML_WORDS } from "./typed.ts";

const KEYS = Object.keys(READERS);
const SETTINGS = [
  { nats: ["nats://a:1"], host: "a.example", port: 80, allowPlaintext: true, policy: "fcfs" },
  { cpus: 2, mem: "1G", resources: { disk: 2 }, attributes: ["rack=a"], lanes: ["cpus=1:30s"] },
  { priorityWeights: [1, 2, 3, 4, 5, 6, 7], interactiveShare: "25%", offerTimeout: "5s" },
  { joinFile: "join", imageCache: "1G", gpus: 1, agentName: "a", mesosPort: 1, mesosNoAuth: true },
];

function repairInvitation(input: Buffer): Buffer {
  const check = (body) => createHash("sha256").update(body).digest("hex").slice(0, 8);
  const text = input.toString().replace(/^([\w-]+\.)([\w-]+)\.\w+/, (_, head, body) => {
    return `${head}${body}.${check(body)}`;
  });
  return Buffer.from(text);
}

export const SETUP_TARGETS: Record<string, Target> = {
  settings: {
    samples: SETTINGS,
    encode: toYaml,
    words: [...YAML_WORDS, ..."{}[],#=%"],
    refusal: InputError,
    parse(input) {
      for (const [key, { value }] of readSettingsFile(input, "allot.yaml", KEYS))
        READERS[key](value);
    },
  },
  "user-configs": {
    samples: [{ url: ["http://a:1", "http://b:1"], token: "t", ca: "ca.pem" }],
    encode: toYaml,
    words: [...YAML_WORDS, ..."{}[],#"],
    refusal: AllotError,
    parse: (input) => parseConfig(input, "config.yaml"),
  },
  "join-tokens": {
    samples: [{ gateways: ["https://a:1"], ca: "PEM", secret: "s" }],
    encode: formatInvitation,
    words: ["allot-join-", "\n# note\n", "2."],
    repair: repairInvitation,
    refusal: ServiceError,
    parse: (input) => parseInvitation(input.toString(), "join"),
  },
  "nats-urls": {
    samples: ["nats://ann:a%40b@a:4222, tls://[::1]:4222", "a"],
    words: [..."%:@/,[]", "nats://"],
    refusal: ServiceError,
    parse: (input) => parseNatsUrls(input.toString(), undefined),
  },
};

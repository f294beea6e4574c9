/**
 * Lists all that may travel between services, a line for each field. `npx tsx test/protocol/wire.ts
 * CHECKOUT` made first-release.txt from a checkout of 96077a5. That list never changes.
 */
import { fileURLToPath } from "node:url";
import * as z from "zod";
import { partsOf } from "../../src/protocol/adapt.ts";
import { MARKS } from "../../src/protocol/capabilities.ts";

export async function wireSchemas(root = fileURLToPath(new URL("../..", import.meta.url))) {
  const load = (file) => import(`${root}/src/protocol/${file}.ts`);
  const { frameSchema } = await load("frame");
  const all = await load("messages");
  return {
    frame: frameSchema,
    fromFramework: all.frameworkMessageSchema,
    toFramework: all.toFrameworkSchema,
    fromAgent: all.agentMessageSchema,
    toAgent: all.toAgentSchema,
    fromExecutor: all.executorMessageSchema,
    toExecutor: all.toExecutorSchema,
  };
}

/** `marks` are those that keep it from older peers. */
export function* linesOf(schema, path, above = []) {
  const own = MARKS.get(schema) ?? [];
  const marks = [...above, ...own];
  const below = marks.filter(({ isPartial }) => !isPartial);
  const { def } = schema;
  if (def.type === "enum") {
    for (const value of schema.options) {
      yield { line: `${path} = ${value}`, marks: marks.filter(({ uses }) => uses(value).length) };
    }
  } else if (def.innerType) {
    yield* linesOf(
      def.innerType,
      def.type === "optional" ? `${path}?` : `${path}|${def.type}`,
      marks,
    );
  } else if (Object.keys(partsOf(schema)).length === 0) {
    const limits = z.toJSONSchema(schema, { unrepresentable: "any" });
    const words = Object.entries(limits).filter(
      ([key, value]) =>
        !/schema|description/.test(key) && Math.abs(+value) !== Number.MAX_SAFE_INTEGER,
    );
    yield { line: `${path}: ${words.map(([, value]) => value).join(" ") || "any"}`, marks };
  } else {
    for (const [key, part] of Object.entries(partsOf(schema))) {
      const name = def.discriminator ? schema.options[key].shape.type.value : key;
      const step = ["array", "record"].includes(def.type) ? "[]" : `.${name}`;
      yield* linesOf(part, path + step, below);
    }
  }
}

export function listWire(schemas) {
  return Object.entries(schemas).flatMap(([name, schema]) => [...linesOf(schema, name)]);
}

// With an argument, that of another checkout.
if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const { line } of listWire(await wireSchemas(process.argv[2]))) console.log(line);
}

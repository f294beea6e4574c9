import * as z from "zod";

/** Compiling takes milliseconds, which a message that is seldom seen would never earn back. */
const USES_BEFORE_COMPILING = 32;

/** Nor would it earn back the code that zod generates for an object on first sight. */
const INTERPRETED = { jitless: true };

interface Variant {
  schema: z.ZodType;
  uses: number;
}

const variantsOf = new Map<z.ZodType, Map<unknown, Variant>>();

/** `safeParse` for a union of messages by `type`, with code compiled for the types in common use. */
export function checkMessage<Message>(
  union: z.ZodType<Message>,
  value: unknown,
): z.ZodSafeParseResult<Message> {
  const variants = variantsOf.get(union) ?? listVariants(union);
  const variant = variants.get((value as { type?: unknown } | null | undefined)?.type);
  if (variant === undefined) return union.safeParse(value);
  if (++variant.uses === USES_BEFORE_COMPILING) variant.schema = z.compile(variant.schema);
  const how = variant.uses < USES_BEFORE_COMPILING ? INTERPRETED : undefined;
  return variant.schema.safeParse(value, how) as z.ZodSafeParseResult<Message>;
}

function listVariants(union: z.ZodType): Map<unknown, Variant> {
  const variants = new Map<unknown, Variant>();
  const { options = [] } = union as { options?: z.ZodObject<{ type: z.ZodLiteral }>[] };
  for (const schema of options) {
    for (const type of schema.shape.type.values) variants.set(type, { schema, uses: 0 });
  }
  variantsOf.set(union, variants);
  return variants;
}

/** Of the sender's words that are repeated in a refusal. */
const MAX_QUOTED_CHARS = 200;

export function typeOf(message: unknown): string {
  const type = (message as { type?: unknown } | null | undefined)?.type;
  return typeof type === "string" ? type.slice(0, MAX_QUOTED_CHARS) : "?";
}

export function describeIssue({ issues: [issue] }: z.ZodError): string {
  const path = issue?.path.join(".").slice(0, MAX_QUOTED_CHARS);
  const isType = issue?.code === "invalid_union" && issue.path.at(-1) === "type";
  return `${path}: ${isType ? "this release has no such type" : issue?.message}`;
}

/** Names a field of `sent` that its schema has left out of `parsed`. */
export function findUnknownField(sent: unknown, parsed: unknown, path = ""): string | undefined {
  if (sent === parsed || typeof sent !== "object" || sent === null) return undefined;
  for (const [key, part] of Object.entries(sent)) {
    const kept = (parsed as Record<string, unknown>)[key];
    if (part === kept || key === "__proto__") continue;
    const found =
      kept === undefined
        ? `${`${path}${key}`.slice(0, MAX_QUOTED_CHARS)}: this release has no such field`
        : findUnknownField(part, kept, `${path}${key}.`);
    if (found !== undefined) return found;
  }
  return undefined;
}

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

import type * as z from "zod";

/**
 * The type of an object with these schemas for fields. The library's types are made this way, since
 * declaration files keep the comments on a plain object, and lose those inside `z.object`.
 */
export type Fields<Shape extends z.ZodRawShape> = z.infer<z.ZodObject<Shape>>;

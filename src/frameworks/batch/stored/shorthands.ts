/** The plain values of which the batch journal's formats are made. */
import * as z from "zod";

export const number = z.number();
export const numbers = z.array(number);
export const maybe = number.nullable();
export const text = z.string();
export const texts = z.array(text);
export const flag = z.boolean();
export const bytes: z.ZodType<Uint8Array, Uint8Array> = z.instanceof(Uint8Array);

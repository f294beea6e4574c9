/** The models of GPU that a task will take. */
import { typeName } from "../protocol/gpu-room.ts";
import { InputError, quote } from "./errors.ts";
import { readWords } from "./values.ts";

const MAX_TYPES = 64;
const MAX_TYPE_CHARS = 128;

/** From `a100,h100`, or a list. */
export function readGpuType(value: unknown): string[] {
  const types = readWords(value).flatMap(readWords);
  if (types.length === 0) throw new InputError("must name a model, like a100");
  if (types.length > MAX_TYPES) throw new InputError(`names more than ${MAX_TYPES} models`);
  for (const type of types) {
    if (typeName(type) === "" || type.length > MAX_TYPE_CHARS || /\p{C}/u.test(type))
      throw new InputError(`${quote(type)} is not the name of a model, like a100`);
  }
  return [...new Set(types)];
}

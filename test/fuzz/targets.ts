import { IMAGE_TARGETS } from "./targets/images.ts";
import { STORED_TARGETS } from "./targets/stored.ts";
import { TYPED_TARGETS } from "./targets/typed.ts";
import { WIRE_TARGETS } from "./targets/wire.ts";

export const TARGETS = { ...TYPED_TARGETS, ...WIRE_TARGETS, ...STORED_TARGETS, ...IMAGE_TARGETS };

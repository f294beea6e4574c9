import { IMAGE_TARGETS } from "./targets/images.ts";
import { SETUP_TARGETS } from "./targets/setup.ts";
import { STORED_TARGETS } from "./targets/stored.ts";
import { TYPED_TARGETS } from "./targets/typed.ts";
import { WIRE_TARGETS } from "./targets/wire.ts";

export const TARGETS = {
  ...TYPED_TARGETS,
  ...SETUP_TARGETS,
  ...WIRE_TARGETS,
  ...STORED_TARGETS,
  ...IMAGE_TARGETS,
};

import { userInfo } from "node:os";
import { unlessItThrows } from "../protocol/errors.ts";

export function loginShell(): string {
  return process.env.SHELL || unlessItThrows(() => userInfo().shell) || "/bin/sh";
}

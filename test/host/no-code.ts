import { constants } from "node:os";
import koffi from "koffi";

const [PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER] = [22, 38, 2];
const [LOAD, JUMP_IF_EQUAL, RETURN] = [0x20, 0x15, 0x06];
const [ALLOW, FAIL] = [0x7fff_0000, 0x0005_0000];
const [NUMBER_AT, THIRD_ARGUMENT_AT] = [0, 32];
const MPROTECT = { x64: 10, arm64: 226 }[process.arch];
const READ_AND_EXECUTE = 5;

/**
 * Has the kernel refuse, to this thread, to turn written memory into code, as SELinux and systemd's
 * MemoryDenyWriteExecute do. V8 asks for writable code instead, which is left alone.
 */
export function forbidNewCode() {
  const step = (code, value, skipIfNot = 0) => [code | (skipIfNot << 24), value];
  const steps = [
    step(LOAD, NUMBER_AT),
    step(JUMP_IF_EQUAL, MPROTECT, 3),
    step(LOAD, THIRD_ARGUMENT_AT),
    step(JUMP_IF_EQUAL, READ_AND_EXECUTE, 1),
    step(RETURN, FAIL | constants.errno.EACCES),
    step(RETURN, ALLOW),
  ];
  const program = koffi.pointer(koffi.struct({ length: "ushort", steps: "uint32_t *" }));
  const prctl = koffi.load(null).func("prctl", "int", ["int", "long", program, "long", "long"]);
  const filter = { length: steps.length, steps: Uint32Array.from(steps.flat()) };
  const failed =
    prctl(PR_SET_NO_NEW_PRIVS, 1, null, 0, 0) ||
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter, 0, 0);
  if (failed) throw new Error(`no seccomp filter: errno ${koffi.errno()}`);
}

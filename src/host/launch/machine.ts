/** What differs between processors: the numbers of system calls, and the loop that makes them. */

const X64_CALLS = {
  write: 1,
  close: 3,
  rt_sigaction: 13,
  rt_sigprocmask: 14,
  ioctl: 16,
  execve: 59,
  chdir: 80,
  setsid: 112,
  setgroups: 116,
  setresuid: 117,
  setresgid: 119,
  prctl: 157,
  dup3: 292,
  close_range: 436,
};

export type CallName = keyof typeof X64_CALLS;

export interface Machine {
  readonly calls: Readonly<Record<CallName, number>>;
  /**
   * The only code that a new process runs before its program. JavaScript cannot run there, and the
   * C library's calls would write to the executor's `errno`. It is this function:
   *
   *     struct call { long number, args[4], tolerated, result; };
   *
   *     int loop(struct call *call) {
   *       for (;; call++) {
   *         call->result = system_call(call->number, call->args);
   *         if (call->result < 0 && call->result != call->tolerated) return 127;
   *       }
   *     }
   */
  readonly loop: Uint8Array;
}

const X64: Machine = {
  calls: X64_CALLS,
  loop: Buffer.from(
    [
      "f30f1efa", //       endbr64
      "4889fb", //         mov  rbx, rdi
      "488b03", //   next: mov  rax, [rbx]
      "488b7b08", //       mov  rdi, [rbx + 8]
      "488b7310", //       mov  rsi, [rbx + 16]
      "488b5318", //       mov  rdx, [rbx + 24]
      "4c8b5320", //       mov  r10, [rbx + 32]
      "0f05", //           syscall
      "48894330", //       mov  [rbx + 48], rax
      "4883c338", //       add  rbx, 56
      "4885c0", //         test rax, rax
      "79de", //           jns  next
      "483b43f0", //       cmp  rax, [rbx - 16]
      "74d8", //           je   next
      "b87f000000", //     mov  eax, 127
      "c3", //             ret
    ].join(""),
    "hex",
  ),
};

const ARM64: Machine = {
  calls: {
    dup3: 24,
    ioctl: 29,
    chdir: 49,
    close: 57,
    write: 64,
    rt_sigaction: 134,
    rt_sigprocmask: 135,
    setresuid: 147,
    setresgid: 149,
    setsid: 157,
    setgroups: 159,
    prctl: 167,
    execve: 221,
    close_range: 436,
  },
  loop: Buffer.from(
    [
      "d503245f", //       bti  c
      "aa0003e9", //       mov  x9, x0
      "a9400128", // next: ldp  x8, x0, [x9]
      "a9410921", //       ldp  x1, x2, [x9, #16]
      "a9422923", //       ldp  x3, x10, [x9, #32]
      "d4000001", //       svc  #0
      "f9001920", //       str  x0, [x9, #48]
      "9100e129", //       add  x9, x9, #56
      "b6ffff40", //       tbz  x0, #63, next
      "eb0a001f", //       cmp  x0, x10
      "54ffff00", //       b.eq next
      "52800fe0", //       mov  w0, #127
      "d65f03c0", //       ret
    ].join(""),
    "hex",
  ).swap32(),
};

const MACHINES: Partial<Record<string, Machine>> = { x64: X64, arm64: ARM64 };

/** Undefined on other processors. */
export const MACHINE = MACHINES[process.arch];

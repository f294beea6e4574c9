/**
 * What differs between processors: the numbers of system calls, and the loop that makes them.
 *
 * The loop is the only code that a new process runs before its program. JavaScript cannot run
 * there, and the C library's calls would write to the executor's `errno`. It is kept as bytes so
 * that installing needs no compiler. It decides nothing: plan.ts lists the calls, and call-list.ts
 * lays them out. In C it would be:
 *
 *     struct call {        // offset
 *       long number;       //  0
 *       long args[4];      //  8, 16, 24, 32
 *       long tolerated;    // 40: a negated errno, or 0
 *       long result;       // 48: from the kernel, so a failure is a negated errno
 *     };                   // 56 bytes in all
 *
 *     int loop(struct call *call) {
 *       for (;; call++) {
 *         call->result = system_call(call->number, call->args);
 *         if (call->result < 0 && call->result != call->tolerated) return 127;
 *       }
 *     }
 *
 * It cannot run off the end, as the last call is an `execve`, which returns only if it fails.
 * test/host/machine.test.ts assembles the text of each loop, and compares that with its bytes.
 */

const X64_CALLS = {
  write: 1,
  close: 3,
  rt_sigaction: 13,
  rt_sigprocmask: 14,
  ioctl: 16,
  execve: 59,
  fcntl: 72,
  chdir: 80,
  umask: 95,
  setsid: 112,
  setgroups: 116,
  setresuid: 117,
  setresgid: 119,
  prctl: 157,
  openat: 257,
  mkdirat: 258,
  dup3: 292,
  prlimit64: 302,
  close_range: 436,
};

export type CallName = keyof typeof X64_CALLS;

/** Its bytes in the order of memory, and the same for the GNU assembler. */
type Instruction = readonly [hex: string, text: string];

export interface Machine {
  readonly calls: Readonly<Record<CallName, number>>;
  readonly loop: readonly Instruction[];
}

/** The kernel takes a call's number in rax and its arguments in rdi, rsi, rdx and r10. */
const X64: Machine = {
  calls: X64_CALLS,
  loop: [
    ["f30f1efa", "endbr64"], // A call through a pointer may land here.
    ["4889fb", "mov rbx, rdi"], // rbx is `call`. Our caller only exits, so it is not saved.
    ["488b03", "next: mov rax, [rbx]"], // call->number
    ["488b7b08", "mov rdi, [rbx + 8]"], // call->args[0]
    ["488b7310", "mov rsi, [rbx + 16]"], // call->args[1]
    ["488b5318", "mov rdx, [rbx + 24]"], // call->args[2]
    ["4c8b5320", "mov r10, [rbx + 32]"], // call->args[3]
    ["0f05", "syscall"], // The result comes in rax, and rbx is kept.
    ["48894330", "mov [rbx + 48], rax"], // Stores call->result, for the executor to read.
    ["4883c338", "add rbx, 56"], // call++
    ["4885c0", "test rax, rax"], // Is the result negative?
    ["79de", "jns next"], // If not, the call succeeded: go on.
    ["483b43f0", "cmp rax, [rbx - 16]"], // Is it call[-1].tolerated?
    ["74d8", "je next"], // If so, go on too.
    ["b87f000000", "mov eax, 127"], // Otherwise give up, with this exit code.
    ["c3", "ret"], // To the C library's `clone`, which exits.
  ],
};

/** The kernel takes a call's number in x8 and its arguments in x0 to x3. */
const ARM64: Machine = {
  calls: {
    dup3: 24,
    fcntl: 25,
    ioctl: 29,
    mkdirat: 34,
    chdir: 49,
    openat: 56,
    close: 57,
    write: 64,
    rt_sigaction: 134,
    rt_sigprocmask: 135,
    setresuid: 147,
    setresgid: 149,
    setsid: 157,
    setgroups: 159,
    umask: 166,
    prctl: 167,
    execve: 221,
    prlimit64: 261,
    close_range: 436,
  },
  loop: [
    ["5f2403d5", "bti c"], // A call through a pointer may land here.
    ["e90300aa", "mov x9, x0"], // x9 is `call`.
    ["280140a9", "next: ldp x8, x0, [x9]"], // call->number and call->args[0]
    ["210941a9", "ldp x1, x2, [x9, #16]"], // call->args[1] and call->args[2]
    ["232942a9", "ldp x3, x10, [x9, #32]"], // call->args[3], and call->tolerated for later
    ["010000d4", "svc #0"], // The system call. Its result comes in x0, and the rest are kept.
    ["201900f9", "str x0, [x9, #48]"], // Stores call->result, for the executor to read.
    ["29e10091", "add x9, x9, #56"], // call++
    ["40ffffb6", "tbz x0, #63, next"], // If the sign bit is clear, the call succeeded: go on.
    ["1f000aeb", "cmp x0, x10"], // Is it the tolerated failure?
    ["00ffff54", "b.eq next"], // If so, go on too.
    ["e00f8052", "mov w0, #127"], // Otherwise give up, with this exit code.
    ["c0035fd6", "ret"], // To the C library's `clone`, which exits.
  ],
};

export const MACHINES: Readonly<Partial<Record<string, Machine>>> = { x64: X64, arm64: ARM64 };

/** Undefined on other processors. */
export const MACHINE = MACHINES[process.arch];

export function codeOfLoop({ loop }: Machine): Uint8Array {
  return Buffer.from(loop.map(([hex]) => hex).join(""), "hex");
}

/** The signals that users send to their tasks, now or before a time limit. */
import * as z from "zod";

/** In the order of their numbers on Linux, from 1. */
export const SIGNALS = [
  ...(["SIGHUP", "SIGINT", "SIGQUIT", "SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE"] as const),
  ...(["SIGKILL", "SIGUSR1", "SIGSEGV", "SIGUSR2", "SIGPIPE", "SIGALRM", "SIGTERM"] as const),
  ...(["SIGSTKFLT", "SIGCHLD", "SIGCONT", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU"] as const),
  ...(["SIGURG", "SIGXCPU", "SIGXFSZ", "SIGVTALRM", "SIGPROF", "SIGWINCH", "SIGIO"] as const),
  ...(["SIGPWR", "SIGSYS"] as const),
] as const;
export type Signal = (typeof SIGNALS)[number];

/** Which of a task's processes get it: its first, those of its steps, or all. */
export const SIGNAL_TARGETS = ["first", "steps", "all"] as const;
export type SignalTarget = (typeof SIGNAL_TARGETS)[number];

export const signallingSchema = z.object({ signal: z.enum(SIGNALS), to: z.enum(SIGNAL_TARGETS) });
export type Signalling = z.infer<typeof signallingSchema>;

/** `key` is that of the user's request. A task gets one signal for it, however often it comes. */
export const signalOrderSchema = signallingSchema.extend({ key: z.string() });
export type SignalOrder = z.infer<typeof signalOrderSchema>;

/** So many of a task's latest signals are sent again after a break, and known if they come twice. */
export const MAX_SIGNALS_REMEMBERED = 16;

export const warningSchema = signallingSchema.extend({ beforeMs: z.int().positive() });
export type Warning = z.infer<typeof warningSchema>;

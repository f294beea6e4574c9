/** The C library, through koffi, which is missing on some platforms. */
import { createRequire } from "node:module";
import type * as Koffi from "koffi";

type Pointer = Uint8Array | Uint16Array | Int32Array | Uint32Array | null;
type Call<Args extends unknown[]> = (...args: Args) => number;

const F_DUPFD_CLOEXEC = 1030;

export type Libc = ReturnType<typeof bind>;

function bind(koffi: typeof Koffi) {
  const library = koffi.load(null);
  const int = <Args extends unknown[]>(name: string, ...types: string[]): Call<Args> =>
    library.func(name, "int", types);
  const optional = <Bound>(find: () => Bound): Bound | undefined => {
    try {
      return find();
    } catch {
      return undefined;
    }
  };
  const [P, S, LIST] = ["void *", "const char *", "const char **"];
  const action = "posix_spawn_file_actions";
  const fcntl = int<[number, number, number]>("fcntl", "int", "int", "int");
  type Strings = readonly (string | null)[];
  return {
    errno: (): number => koffi.errno(),
    flock: int<[number, number]>("flock", "int", "int"),
    pipe: int<[Pointer]>("pipe", P),
    duplicate: (fd: number): number => fcntl(fd, F_DUPFD_CLOEXEC, 3),
    ioctl: int<[number, number, Pointer]>("ioctl", "int", "unsigned long", P),
    unlockTerminal: int<[number]>("unlockpt", "int"),
    nameTerminal: int<[number, Pointer, number]>("ptsname_r", "int", P, "size_t"),
    waitpid: int<[number, Pointer, number]>("waitpid", "int", P, "int"),
    waitid: int<[number, number, Pointer, number]>("waitid", "int", "int", P, "int"),
    syscall: int<[number, number, number, number]>("syscall", "long", "long", "long", "long"),
    syscallWithList: int<[number, number, Pointer]>("syscall", "long", "long", P),
    spawn: int<[Pointer, string, Pointer, Pointer, Strings, Strings]>(
      "posix_spawn",
      ...[P, S, P, P, LIST, LIST],
    ),
    initAttributes: int<[Pointer]>("posix_spawnattr_init", P),
    setFlags: int<[Pointer, number]>("posix_spawnattr_setflags", P, "short"),
    setDefaultSignals: int<[Pointer, Pointer]>("posix_spawnattr_setsigdefault", P, P),
    setSignalMask: int<[Pointer, Pointer]>("posix_spawnattr_setsigmask", P, P),
    initActions: int<[Pointer]>(`${action}_init`, P),
    destroyActions: int<[Pointer]>(`${action}_destroy`, P),
    addDup2: int<[Pointer, number, number]>(`${action}_adddup2`, P, "int", "int"),
    addOpen: int<[Pointer, number, string, number, number]>(
      `${action}_addopen`,
      ...[P, "int", S, "int", "int"],
    ),
    addChdir: int<[Pointer, string]>(`${action}_addchdir_np`, P, S),
    addClose: int<[Pointer, number]>(`${action}_addclose`, P, "int"),
    /** Since glibc 2.34. */
    addCloseFrom: optional(() => int<[Pointer, number]>(`${action}_addclosefrom_np`, P, "int")),
  };
}

let loaded: { readonly libc: Libc | undefined } | undefined;

export function loadLibc(): Libc | undefined {
  loaded ??= { libc: process.platform === "linux" ? tryToBind() : undefined };
  return loaded.libc;
}

function tryToBind(): Libc | undefined {
  try {
    return bind(createRequire(import.meta.url)("koffi") as typeof Koffi);
  } catch {
    return undefined;
  }
}

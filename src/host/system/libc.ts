/** The C library, through koffi, which is missing on some platforms. */
import { createRequire } from "node:module";
import { getSystemErrorName } from "node:util";
import type * as Koffi from "koffi";

type Pointer = Uint8Array | Uint16Array | Int32Array | Uint32Array | null;
type CFunction<Args extends unknown[]> = (...args: Args) => number;

const F_DUPFD_CLOEXEC = 1030;

const [PROT_READ, PROT_WRITE, PROT_EXEC] = [1, 2, 4];
const [MAP_SHARED, MAP_PRIVATE, MAP_ANONYMOUS] = [1, 2, 0x20];

export type Libc = ReturnType<typeof bind>;

/** Memory that the garbage collector neither moves nor frees. */
export interface Mapping {
  readonly address: number;
  readonly memory: ArrayBuffer;
  /** `memory` must not be touched afterwards. */
  unmap(): void;
}

function bind(koffi: typeof Koffi) {
  const library = koffi.load(null);
  const int = <Args extends unknown[]>(name: string, ...types: string[]): CFunction<Args> =>
    library.func(name, "int", types);
  const [P, ADDRESS] = ["void *", "intptr_t"];
  const fcntl = int<[number, number, number]>("fcntl", "int", "int", "int");
  const mmap = library.func("mmap", ADDRESS, [P, "size_t", "int", "int", "int", "long"]);
  const munmap = int<[number, number]>("munmap", ADDRESS, "size_t");
  const mprotect = int<[number, number, number]>("mprotect", ADDRESS, "size_t", "int");
  const failure = (what: string): Error => {
    const code = getSystemErrorName(-koffi.errno());
    return Object.assign(new Error(`cannot ${what} (${code})`), { code });
  };
  const map = (bytes: number, sharing: number): Mapping => {
    const address = Number(
      mmap(null, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0),
    );
    if (address === -1) throw failure("map memory");
    const memory = koffi.view(BigInt(address), bytes);
    return { address, memory, unmap: () => void munmap(address, bytes) };
  };
  return {
    errno: (): number => koffi.errno(),
    flock: int<[number, number]>("flock", "int", "int"),
    pipe: int<[Pointer]>("pipe", P),
    socketpair: int<[number, number, number, Pointer]>("socketpair", "int", "int", "int", P),
    duplicate: (fd: number): number => fcntl(fd, F_DUPFD_CLOEXEC, 3),
    ioctl: int<[number, number, Pointer]>("ioctl", "int", "unsigned long", P),
    unlockTerminal: int<[number]>("unlockpt", "int"),
    nameTerminal: int<[number, Pointer, number]>("ptsname_r", "int", P, "size_t"),
    waitpid: int<[number, Pointer, number]>("waitpid", "int", P, "int"),
    waitid: int<[number, number, Pointer, number]>("waitid", "int", "int", P, "int"),
    syscall: int<[number, number, number, number]>("syscall", "long", "long", "long", "long"),
    syscallWithList: int<[number, number, Pointer]>("syscall", "long", "long", P),
    bpf: int<[number, number, Pointer, number]>("syscall", "long", "long", P, "long"),
    maskSignals: int<[number, number, Pointer, Pointer, number]>(
      "syscall",
      ...["long", "long", P, P, "long"],
    ),
    clone: int<[code: number, stack: number, flags: number, argument: number]>(
      "clone",
      ...[ADDRESS, ADDRESS, "int", ADDRESS],
    ),
    /** Children share it even if they copy the rest. */
    mapShared: (bytes: number): Mapping => map(bytes, MAP_SHARED),
    /** Returns the address of a copy that can be run, and no longer written. */
    loadCode(code: Uint8Array): number {
      const { address, memory } = map(code.length, MAP_PRIVATE);
      new Uint8Array(memory).set(code);
      if (mprotect(address, code.length, PROT_READ | PROT_EXEC) !== 0) throw failure("load code");
      return address;
    },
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

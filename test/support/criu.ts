/** Debian 12's CRIU cannot dump on recent kernels, so the tests use Debian 13's, with its libraries. */
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { unpackFromTrixie } from "./debian.ts";

const CACHE = fileURLToPath(new URL("../../.cache/criu", import.meta.url));

const PACKAGES = `criu libc6 libbsd0 libmd0 libnet1 libnl-3-200 libprotobuf-c1 libuuid1
  libnftables1 libnftnl11 libmnl0 libxtables12 libjansson4 libgmp10
  libgnutls30t64 libnettle8t64 libhogweed6t64 libp11-kit0 libffi8 libidn2-0 libunistring5 libtasn1-6`;

const WRAPPER = `#!/bin/sh
root=\${0%/*}
lib=$(echo "$root"/usr/lib/*-linux-gnu)
exec "$lib"/ld-linux*.so.? --library-path "$lib" "$root/usr/sbin/criu" "$@"
`;

/** A path for ALLOT_CRIU. If that is set already, it is the answer. */
export function criuBinary(): string {
  if (process.env.ALLOT_CRIU) return process.env.ALLOT_CRIU;
  const folder = join(CACHE, "trixie");
  const binary = join(folder, "criu");
  if (existsSync(binary)) return binary;
  mkdirSync(CACHE, { recursive: true });
  const work = mkdtempSync(join(CACHE, "apt-"));
  try {
    const root = unpackFromTrixie(PACKAGES.split(/\s+/), work);
    writeFileSync(join(root, "criu"), WRAPPER, { mode: 0o755 });
    renameSync(root, folder);
  } catch (cause) {
    // Another test file may have got there first.
    const problem = "Debian 13's CRIU could not be unpacked. Set ALLOT_CRIU to one that works.";
    if (!existsSync(binary)) throw new Error(problem, { cause });
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
  return binary;
}

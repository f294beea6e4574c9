const GIB = 2 ** 30;

/** Of an upload, as it is sent. */
export const MAX_IMAGE_BYTES = 16 * GIB;

export interface ImageLimits {
  readonly uploadBytes: number;
  /** Of the archive once it is decompressed, and of all its layers together. */
  readonly unpackedBytes: number;
  /** Files, folders and links, counted in the same two ways. */
  readonly entries: number;
}

export const IMAGE_LIMITS: ImageLimits = {
  uploadBytes: MAX_IMAGE_BYTES,
  unpackedBytes: 32 * GIB,
  entries: 1_000_000,
};

export function describeBytes(bytes: number): string {
  const units = ["bytes", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

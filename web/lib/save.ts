/** Files for the person to keep. */

/** The browser has begun to read it long before this. */
const KEEP_URL_MS = 60_000;

export function save(name: string, contents: Blob): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(contents);
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), KEEP_URL_MS);
}

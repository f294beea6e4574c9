/** Apart from the schemas, which a client that only lists jobs need not load. */
export function isDigest(text: string): boolean {
  return /^sha256:[0-9a-f]{64}$/.test(text);
}

/**
 * Makes a request safe to send again. A key is one user's, and need only be unique, so it is made
 * without `node:crypto`, which would add a twentieth to the time of a command.
 */
export function newKey(): string {
  const parts = [Date.now(), process.hrtime.bigint(), process.pid, Math.random() * 2 ** 53];
  return parts.map((part) => part.toString(36)).join("-");
}

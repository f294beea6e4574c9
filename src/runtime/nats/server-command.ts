/** How a nats-server must be started. */

/**
 * As nats-server 2.10 starts, the thread that sends its Raft messages may look for the system
 * account before another has stored it. That server serves clients, but never votes or confirms a
 * write. With one thread there is no such race. 2.11 has none either.
 */
export const ONE_THREAD = { GOMAXPROCS: "1" } as const;

/** For a shell in the state folder of a cluster that has so many NATS servers. */
export function natsCommand(servers: number): string {
  return `${servers > 1 ? "GOMAXPROCS=1 " : ""}nats-server -c nats.conf`;
}

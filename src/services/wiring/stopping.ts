/** From `allot down`. SIGTERM only closes a service, which leaves an agent's tasks running. */
export const STOP_SIGNAL = "SIGUSR2";

/** Tasks get their grace period, but no more than this. Those that outlast it count as lost. */
export const AGENT_STOP_MS = 60_000;

/** For every other service to store what it has, and exit. */
export const SERVICE_STOP_MS = 10_000;

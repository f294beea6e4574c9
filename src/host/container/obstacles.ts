/** Why containers, and dumps of them, do not work on this machine. Null where they do. */
export interface Obstacles {
  readonly containers: string | null;
  readonly dumps: string | null;
}

export function withoutContainers(problem: string): Obstacles {
  return { containers: problem, dumps: "they are of containers, which do not run here" };
}

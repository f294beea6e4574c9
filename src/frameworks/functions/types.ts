export interface CallOptions {
  signal?: AbortSignal | undefined;
}

/** A module's exports, called on warm workers across the cluster. */
export interface FunctionPool {
  /**
   * Rejects with what the function threw, with its name, message, code and stack. A last argument
   * of the form `{ signal }` is not passed on, and can abort the call.
   */
  call<Result = unknown>(name: string, ...args: unknown[]): Promise<Result>;
  /** One call for each item, with the results in order. It reads only a bounded way ahead. */
  map<Result = unknown>(
    name: string,
    items: Iterable<unknown> | AsyncIterable<unknown>,
    options?: CallOptions,
  ): AsyncIterable<Result>;
  /** How many take calls now. */
  readonly workers: number;
  /** Fails the calls in progress, and ends the workers. */
  close(): Promise<void>;
}

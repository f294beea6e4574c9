export const STATUS_OF = {
  invalid: 400,
  unauthorized: 401,
  forbidden: 403,
  "not-found": 404,
  conflict: 409,
  "too-large": 413,
  full: 429,
  internal: 500,
  unavailable: 503,
} as const;

/** A refusal, on its way to becoming `{ error: { code, message } }`. */
export class HttpError extends Error {
  override readonly name = "HttpError";
  readonly code: keyof typeof STATUS_OF;
  /** Given if nothing was done, and the same request may well pass later. */
  readonly retryAfterSeconds: number | undefined;

  constructor(code: keyof typeof STATUS_OF, message: string, retryAfterSeconds?: number) {
    super(message);
    this.code = code;
    this.retryAfterSeconds = retryAfterSeconds;
  }
}

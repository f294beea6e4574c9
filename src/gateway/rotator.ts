/** What a gateway needs of its master to replace the cluster's keys. Methods throw HttpError. */
import type { KeyRotation, OwnRotation, RotateRequest, RotationOrder } from "../api/rotation.ts";
import type { KeyKind } from "../statecharts/rotation.ts";

export interface RotatorCall {
  readonly kind: KeyKind;
  /** The admin's, in whose name the other masters are called. */
  readonly token: string;
  readonly signal: AbortSignal;
}

export interface Rotator {
  show(call: RotatorCall): Promise<KeyRotation>;
  rotate(call: RotatorCall, request: RotateRequest): Promise<KeyRotation>;
  showOwn(call: RotatorCall): Promise<OwnRotation>;
  obey(call: RotatorCall, order: RotationOrder): Promise<OwnRotation>;
}

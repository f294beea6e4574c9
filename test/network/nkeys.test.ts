/** Agents' ids and nats.conf hold what 0.1.0 derived, so these values, which it made, must stay. */
import { expect, onTestFinished, test, vi } from "vitest";
import { issueJwt, nkeyOf } from "../../src/services/trust/nkeys.ts";

const SEED = Buffer.alloc(32, 7);

test("a seed gives the public keys that it always gave", () => {
  const keys = ["operator", "account", "user"].map((kind) => nkeyOf(kind, SEED).publicKey);
  expect(keys).toEqual([
    "ODVEU3DD4KOFECV66VIHWEZOYX4ZKR3WV27L464SIIPOU2IUI3JCZAW4",
    "ADVEU3DD4KOFECV66VIHWEZOYX4ZKR3WV27L464SIIPOU2IUI3JCZW22",
    "UDVEU3DD4KOFECV66VIHWEZOYX4ZKR3WV27L464SIIPOU2IUI3JCYSJF",
  ]);
});

test("a claim is signed as it always was", () => {
  const clock = vi.spyOn(Date, "now").mockReturnValue(1_800_000_000_000);
  onTestFinished(() => clock.mockRestore());
  const jwt = issueJwt(nkeyOf("account", SEED), { sub: "U", name: "ann", nats: { type: "user" } });
  expect(jwt.split(".")).toEqual([
    "eyJ0eXAiOiJKV1QiLCJhbGciOiJlZDI1NTE5LW5rZXkifQ",
    "eyJqdGkiOiJaUFdQVlM2VEMzWE5KU1g1RzZCTUhIRElJWDRZSEtYUEszNUxIUUpIN1REUEZESVBNWE1BIiwiaWF0IjoxODAwMDAwMDAwLCJpc3MiOiJBRFZFVTNERDRLT0ZFQ1Y2NlZJSFdFWk9ZWDRaS1IzV1YyN0w0NjRTSUlQT1UySVVJM0pDWlcyMiIsInN1YiI6IlUiLCJuYW1lIjoiYW5uIiwibmF0cyI6eyJ0eXBlIjoidXNlciIsInZlcnNpb24iOjJ9fQ",
    "Bt-p00n-yorH6pfEJcsTp39MqOme6Y3WKCtSGP_CLPe2vC0LZ8wfIdwW4CofafwXpVy8jCm-hR7MC7WBoKorCQ",
  ]);
});

import { connect } from "node:net";
import { expect, test } from "vitest";
import { stage } from "./stage.ts";

/** All that a gateway says until it hangs up. */
async function exchange(line: string, headers = "host: here\r\nconnection: close") {
  const { urls } = await stage();
  const socket = connect(new URL(urls[0]).port, "127.0.0.1");
  socket.write(`${line}\r\n${headers}\r\n\r\n`);
  return (await socket.toArray()).join("");
}

test.for([
  ["GET /assets/b%20c", /^HTTP\/1.1 404.*no file \\"b c\\"/s],
  ["GET /healthz?q=\\/%2e/", /^HTTP\/1.1 400.*unknown key \\"q\\"/s],
  ["GET http://there/healthz", /^HTTP\/1.1 200.*"ok":true/s],
  ["HEAD /healthz", /^HTTP\/1.1 200.*\r\n\r\n$/s],
  ["GET /x/%2E%2e/healthz", /^HTTP\/1.1 400.*"invalid".*malformed/s],
  ["GET /a\\b", /^HTTP\/1.1 400.*"invalid".*malformed/s],
  ["OPTIONS *", /^HTTP\/1.1 400.*"invalid".*malformed/s],
])("%s", async ([line, answer]) => {
  expect(await exchange(`${line} HTTP/1.1`)).toMatch(answer);
});

test("a health check that names no host is answered", async () => {
  expect(await exchange("GET /healthz HTTP/1.0", "accept: */*")).toMatch(/^HTTP\/1.1 200/);
});

test("a body that never comes does not keep an answered connection", async () => {
  const headers = "host: here\r\nauthorization: Bearer ann-token\r\ncontent-length: 100";
  expect(await exchange("POST /nothing HTTP/1.1", headers)).toMatch(/^HTTP\/1.1 404/);
});

// Runs inside a test host. Its parent hands it sockets that listen outside, each with an address
// inside to which their connections are carried.
import { connect } from "node:net";
import { pipeline } from "node:stream";

process.on("message", ({ host, port }, listener) => {
  listener.on("connection", (outer) => {
    const inner = connect({ host, port, noDelay: true });
    pipeline(outer.setNoDelay(), inner, outer, () => {});
  });
  process.send("listening");
});
process.on("disconnect", () => process.exit());

/** The master knows only of the ports that it gave out. Any other program may hold one. */
import { createServer } from "node:net";
import { isAssignedPort } from "../../protocol/demand.ts";
import { codeOf } from "../../protocol/errors.ts";
import type { Host } from "../../runtime/ports.ts";
import { CannotStart } from "../system/errors.ts";
import { withLayer } from "./layer.ts";

/** Else a readiness check would pass against that program, and callers would be sent to it. */
export function withPortCheck(inner: Host): Host {
  return withLayer(inner, {
    concerns: ({ ports }) => ports?.some(isAssignedPort) === true,
    async prepare(process) {
      for (const port of process.ports?.filter(isAssignedPort) ?? []) {
        if (await isHeld(port))
          throw new CannotStart("port-in-use", `another program holds port ${port}`);
      }
      return process;
    },
  });
}

function isHeld(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().on("error", (error) => resolve(codeOf(error) === "EADDRINUSE"));
    // With no host, it binds at once. It closes at once too, before any new task can inherit it.
    if (server.listen(port).listening) server.close(() => resolve(false));
  });
}

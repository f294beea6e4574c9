/** The value of `route`. */
import { domainToASCII } from "node:url";
import type { ComponentSpec } from "../protocol/job-spec.ts";
import { HOST_NAME, type Route } from "../protocol/routes.ts";
import { InputError, quote, within } from "./errors.ts";
import { isMapping, readText, wrongShape } from "./values.ts";

interface TypedRoute {
  readonly host: string;
  readonly port: string | undefined;
}

export function readRoute(value: unknown): TypedRoute {
  if (!isMapping(value)) throw wrongShape("{host: NAME, port: PORT}", value);
  const { host, port, ...rest } = value;
  for (const key in rest) throw new InputError("unknown key; there are host and port", [key]);
  if (host === undefined || host === null) throw new InputError('"host" is missing');
  return {
    host: within("host", () => readHost(host)),
    port: port === undefined || port === null ? undefined : within("port", () => readText(port)),
  };
}

/** One spelling for each name, or two users could have the same. */
function readHost(value: unknown): string {
  const typed = readText(value);
  const host = /[/\\?#%]/.test(typed) ? "" : domainToASCII(typed).replace(/\.$/, "");
  if (HOST_NAME.test(host)) return host;
  const rule = "write one like shop.example.org, with no scheme, port, path or wildcard";
  throw new InputError(`${quote(typed)} is no host name: ${rule}`);
}

/** The port may be given by its fixed number, or left out if there is only one. */
export function routeOf({ host, port }: TypedRoute, ports: ComponentSpec["ports"] = {}): Route {
  const names = Object.keys(ports);
  const [name, second] = names.filter(
    (one) => port === undefined || one === port || ports[one] === Number(port),
  );
  if (name !== undefined && second === undefined) return { host, port: name };
  const known = names.join(", ") || "none";
  throw new InputError(`must be one of ports, which has ${known}`, ["route", "port"]);
}

/** Ports belong to hosts, and several agents may share a host. So the master hands them out. */
import { ASSIGNED_PORTS, FIRST_PORT } from "../protocol/demand.ts";
import { capacityFor } from "./fits.ts";
import {
  type Allocator,
  fixedPortsOf,
  type Grant,
  type Node,
  type QueuedDemand,
  widthOf,
} from "./state.ts";

export function isPortTaken(state: Allocator, { host }: Node, port: number): boolean {
  return state.ports.has(`${host} ${port}`);
}

/** Whether too few hosts have its fixed ports free, which no hold or preemption would mend. */
export function awaitsPorts(state: Allocator, queued: QueuedDemand): boolean {
  const ports = fixedPortsOf(queued);
  if (ports.length === 0) return queued.parts.some((part) => awaitsPorts(state, part));
  const hosts = new Set<string>();
  for (const node of state.nodes.values()) {
    const isOpen = !ports.some((port) => isPortTaken(state, node, port));
    if (isOpen && capacityFor(queued, node) > 0 && hosts.add(node.host).size >= widthOf(queued))
      return false;
  }
  return true;
}

export function takePorts(state: Allocator, grant: Grant, ports: readonly number[]): void {
  for (const port of ports) state.ports.add(`${grant.node.host} ${port}`);
  if (ports.length > 0) grant.ports = [...grant.ports, ...ports];
}

export function returnPorts(state: Allocator, grant: Grant): void {
  for (const port of grant.ports) state.ports.delete(`${grant.node.host} ${port}`);
}

/** Fewer if the host runs out. They go round, as a port's last connections linger for a while. */
export function assignPorts(state: Allocator, grant: Grant, count: number): number[] {
  const ports: number[] = [];
  for (let tries = 0; ports.length < count && tries < ASSIGNED_PORTS; tries += 1) {
    state.lastPort = (state.lastPort + 1) % ASSIGNED_PORTS;
    const port = FIRST_PORT + state.lastPort;
    if (!isPortTaken(state, grant.node, port)) ports.push(port);
  }
  takePorts(state, grant, ports);
  return ports;
}

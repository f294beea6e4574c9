/** The outermost layer of a host: it runs steps inside the tasks of the layers beneath. */
import { constants } from "node:os";
import type { Input } from "../../actors/actor.ts";
import type { TaskRef } from "../../protocol/process.ts";
import { refusal } from "../../protocol/requests.ts";
import { keyOf } from "../../protocol/slot.ts";
import { type StepRef, stepStreamsOf } from "../../protocol/steps.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Bus, Host } from "../../runtime/ports.ts";
import { type RequestHandler, serveRequests } from "../../runtime/requests.ts";
import type { Interior } from "../executor/interior.ts";
import { feed } from "../terminal/input.ts";
import { HostedPart } from "./part.ts";

interface StepOptions {
  readonly bus: Bus;
  readonly agentId: string;
  readonly log: Logger;
  interiorOf(task: TaskRef): Interior | undefined;
}

/** No step's id holds a space. */
const nameOf = ({ framework, task, step }: StepRef): string => `${step} ${keyOf(framework, task)}`;

const isSignal = (name: string): name is NodeJS.Signals => Object.hasOwn(constants.signals, name);

export function withSteps(inner: Host, { bus, agentId, log, interiorOf }: StepOptions): Host {
  const parts = new Map<string, HostedPart>();
  let deliver: (input: Input) => void = () => {};

  const answer: RequestHandler = async (request, { signal }) => {
    if (request.type !== "readStep" && request.type !== "writeStep") {
      return refusal("invalid", `an executor does not answer ${request.type} here`);
    }
    const part = parts.get(nameOf(request));
    if (part === undefined) return refusal("not-found", "its agent no longer has the step");
    if (request.type === "readStep") {
      return { result: await part.events.read(request.cursor, request.waitMs ?? 0, signal) };
    }
    const offset = await feed(() => part.inputOf(request.rank, request.stream), request, signal);
    return { result: { offset } };
  };
  const stopServing = serveRequests(bus, stepStreamsOf(agentId), answer, log);

  return {
    attach(to) {
      deliver = to;
      inner.attach(to);
    },
    perform(effect) {
      if (parts.size > 0 && effect.type === "signal" && effect.signal === "SIGTERM") {
        const task = keyOf(effect.framework, effect.task);
        for (const [name, part] of parts)
          if (name.slice(name.indexOf(" ") + 1) === task) part.hangUp();
      }
      if (!("step" in effect)) return inner.perform(effect);
      const name = nameOf(effect);
      const ref = { framework: effect.framework, task: effect.task, step: effect.step };
      if (effect.type === "startStep") {
        const ended = (): void => deliver({ type: "stepExited", ...ref });
        parts.set(name, new HostedPart(effect.part, () => interiorOf(ref), ended));
      } else if (effect.type === "stopStep") {
        parts.get(name)?.stop(effect.signal);
      } else if (effect.type === "signalStep") {
        if (isSignal(effect.signal)) parts.get(name)?.signal(effect.signal);
      } else {
        parts.delete(name);
      }
    },
    close() {
      deliver = () => {};
      stopServing();
      for (const part of parts.values()) part.close();
      return inner.close();
    },
  };
}

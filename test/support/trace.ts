import type { Effect, Input } from "../../src/actors/actor.ts";
import type { Frame } from "../../src/protocol/frame.ts";
import type { WorldEvent } from "../../src/simulator/events.ts";
import type { World } from "../../src/simulator/world.ts";

const MAX_VALUE_CHARS = 700;

/** Writes a line for everything that happens from now on, but heartbeats. Returns what stops it. */
export function trace(world: World, write: (line: string) => void): () => void {
  return world.observe((event) => {
    const time = (world.nowMs / 1000).toFixed(3).padStart(9);
    for (const line of describeEvent(event)) write(`${time} ${line}`);
  });
}

/** Lines for people: `<-` is an input, `->` a frame that left, and `!!` a fault. */
function describeEvent(event: WorldEvent): string[] {
  switch (event.type) {
    case "stepped":
      return [...event.inputs.flatMap(describeInput), ...event.effects.flatMap(describeEffect)].map(
        (line) => `${event.name} ${line}`,
      );
    case "sent":
      if (isHeartbeat(event.frame)) return [];
      return [`${event.name} -> ${event.to} ${describeTyped(event.frame)}`];
    case "stored":
    case "opened":
      return [];
    case "exited":
      return [`${event.name} exits${event.error === undefined ? "" : `: ${event.error}`}`];
    case "runStarted":
      return [`${event.run.machine} runs ${event.run.process.task} in ${event.run.process.slot}`];
    case "runGone":
      return [`${event.run.machine} ran ${event.run.process.task}: ${brief(event.run.exit)}`];
    case "fault":
      return [`!! ${event.kind}: ${event.detail}`];
  }
}

function isHeartbeat(frame: Frame): boolean {
  return frame.type === "announce" || (frame.type === "data" && frame.messages.length === 0);
}

/** A frame is shown whole where it is sent, and only named where it arrives. */
function describeInput(input: Input): string[] {
  if (input.type !== "frame") return [`<- ${describeTyped(input)}`];
  const { frame, from } = input;
  if (isHeartbeat(frame)) return [];
  return [`<- ${from} ${frame.type}${frame.type === "data" ? ` seq=${frame.seq}` : ""}`];
}

function describeEffect(effect: Effect): string[] {
  if (effect.type === "send" || effect.type === "spawn" || effect.type === "exit") return [];
  if (effect.type !== "log") return [describeTyped(effect)];
  return [`${effect.level}: ${effect.message}${effect.fields ? ` ${brief(effect.fields)}` : ""}`];
}

function describeTyped({ type, ...fields }: { readonly type: string }): string {
  const parts = Object.entries(fields).map(([key, value]) =>
    key === "messages" && Array.isArray(value)
      ? value.map(brief).join(" ")
      : `${key}=${brief(value)}`,
  );
  return [type, ...parts].join(" ");
}

function brief(value: unknown): string {
  const json = JSON.stringify(value, (_, part: unknown) =>
    part instanceof Uint8Array ? `${part.length} bytes` : part,
  );
  const text = String(json).replace(/"(\w+)":/g, "$1:");
  return text.length > MAX_VALUE_CHARS ? `${text.slice(0, MAX_VALUE_CHARS)}…` : text;
}

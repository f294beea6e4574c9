import type { Address } from "../../protocol/address.ts";
import type { Bus } from "../ports.ts";

interface Subscriber {
  readonly receive: (from: Address, payload: Uint8Array) => void;
}

/** The bus of a cluster that lives in one process. */
export function memoryBus(): Bus {
  const subscribers = new Map<Address, Set<Subscriber>>();
  let queue: { to: Address; from: Address; payload: Uint8Array }[] = [];

  function deliver(): void {
    const batch = queue;
    queue = [];
    for (const { to, from, payload } of batch) {
      for (const { receive } of subscribers.get(to) ?? []) receive(from, payload);
    }
  }

  return {
    publish(to, from, payload) {
      // Deferred, so that no receiver runs inside its sender.
      if (subscribers.has(to) && queue.push({ to, from, payload }) === 1) queueMicrotask(deliver);
    },
    subscribe(to, receive) {
      const subscriber = { receive };
      const group = subscribers.get(to) ?? new Set();
      subscribers.set(to, group.add(subscriber));
      return () => {
        if (group.delete(subscriber) && group.size === 0) subscribers.delete(to);
      };
    },
    async close() {
      // What was published before closing still arrives.
      await Promise.resolve();
      subscribers.clear();
    },
  };
}

/** What `allot status` warns of. */
import { createContext, type VNode } from "preact";
import { useContext } from "preact/hooks";
import type { Health } from "../../src/api/health.ts";
import { sentence } from "../lib/format.ts";
import type { Live } from "../lib/live.ts";
import { Panel, withCode } from "./basics.tsx";

export const HealthContext = createContext<Live<Health>>({});

export function Warnings(): VNode | null {
  const warnings = useContext(HealthContext).data?.warnings ?? [];
  if (warnings.length === 0) return null;
  return (
    <Panel title="Warnings">
      <ul class="reasons">
        {warnings.map(({ code, message }) => (
          <li key={`${code} ${message}`}>
            <span class="tag alarm">{code}</span>
            <span>{withCode(sentence(message))}</span>
          </li>
        ))}
      </ul>
    </Panel>
  );
}

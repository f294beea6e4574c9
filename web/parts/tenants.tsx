/** Who has an agent's resources, and its GPUs one by one. */
import type { VNode } from "preact";
import type { AgentDetail } from "../../src/gateway/dashboard/wire.ts";
import { linkTo } from "../lib/address.ts";
import { amounts, duration, memory, number, percent } from "../lib/format.ts";
import { roleTone, toned } from "../lib/theme.ts";
import { State } from "./basics.tsx";

type Tenant = AgentDetail["tenants"][number];

function Who({ tenant: { job, framework, user, role } }: { tenant: Tenant }): VNode {
  return (
    <span class="key" style={toned(roleTone(role))}>
      {job === null ? framework : <a href={linkTo(`jobs/${job}`)}>job {job}</a>}
      {user !== undefined && ` of ${user}`}
      {user !== role && <span class="note"> in {role}</span>}
    </span>
  );
}

function untilWhen({ isService, isSuspended, endsInMs }: Tenant, isDraining: boolean): string {
  if (isSuspended) return "suspended";
  if (endsInMs !== null) return `ends within ${duration(endsInMs)}`;
  if (!isService) return "no time limit";
  return isDraining ? "a service, which moves if it has room and no volume" : "a service";
}

export function Tenants({ agent, tenants, tenantCount }: AgentDetail): VNode | null {
  const isDraining = agent.state === "draining";
  const title = isDraining ? "The drain waits for" : "Running here";
  if (tenantCount === 0) return null;
  return (
    <section class="padded" aria-label={title}>
      <h3>{title}</h3>
      <ul class="tenants">
        {tenants.map((tenant, at) => (
          <li key={at}>
            <Who tenant={tenant} />
            <span class="note">
              {amounts(tenant.resources)} · {untilWhen(tenant, isDraining)}
            </span>
          </li>
        ))}
        {tenantCount > tenants.length && <li>and {number(tenantCount - tenants.length)} more</li>}
      </ul>
    </section>
  );
}

export function Devices({ agent, tenants }: AgentDetail): VNode {
  const shareOf = ({ resources }: Tenant): number => Math.min(1, resources.gpus ?? 0);
  return (
    <ul class="devices">
      {agent.gpus?.map(({ model, memoryMiB, problem, used }, at) => {
        const holders = tenants.filter(({ gpus }) => gpus.includes(at));
        const unlisted = holders.reduce((rest, one) => rest - shareOf(one), used);
        return (
          <li key={at} aria-label={`GPU ${at}`}>
            <span>
              <b>GPU {at}</b>{" "}
              <span class="note">
                {[model, memoryMiB && memory(memoryMiB)].filter(Boolean).join(" · ")}
              </span>
            </span>
            <span class="bar" aria-hidden="true">
              {holders.map((one, nth) => (
                <span
                  key={nth}
                  style={{ ...toned(roleTone(one.role)), width: `${100 * shareOf(one)}%` }}
                />
              ))}
            </span>
            {holders.map((one, nth) => (
              <span key={nth} class="tools spread">
                <Who tenant={one} />
                {shareOf(one) < 1 && <span class="note">{percent(shareOf(one))}</span>}
              </span>
            ))}
            {unlisted > 0.0005 && (
              <span class="note">{percent(unlisted)} for others, not listed</span>
            )}
            {problem !== undefined && (
              <span>
                <State state="withdrawn" />: {problem}
              </span>
            )}
            {problem === undefined && used < 1 && (
              <span class="note">{used === 0 ? "free" : `${percent(1 - used)} free`}</span>
            )}
          </li>
        );
      })}
    </ul>
  );
}

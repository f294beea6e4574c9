import type { VNode } from "preact";
import type { RoleStanding } from "../../src/protocol/overview.ts";
import { amounts, counted, number, percent } from "../lib/format.ts";
import { roleTone, toned } from "../lib/theme.ts";
import { Empty, RoleLink } from "./basics.tsx";

/** The roles that matter most now, in order of name, so that they stay put as their shares move. */
export function leading(roles: readonly RoleStanding[], limit: number): RoleStanding[] {
  const claim = (role: RoleStanding): number => Math.max(role.dominantShare, role.entitlement);
  const kept = new Set(roles.toSorted((a, b) => claim(b) - claim(a)).slice(0, limit));
  return roles.filter((role) => kept.has(role));
}

/** The share at which bars end: a round one, just past the largest. */
export function scaleOf(roles: readonly RoleStanding[]): number {
  const most = Math.max(...roles.flatMap((role) => [role.dominantShare, role.entitlement]));
  return [0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 0.75].find((scale) => scale > most) ?? 1;
}

export function ShareBar({ role, scale }: { role: RoleStanding; scale: number }): VNode {
  const { name, dominantShare, entitlement } = role;
  const along = (share: number): string => `${Math.min(1, share / scale) * 100}%`;
  return (
    <span
      class="bar share"
      style={toned(roleTone(name))}
      role="img"
      aria-label={`uses ${percent(dominantShare)}, and is entitled to ${percent(entitlement)}`}
    >
      <span style={{ width: along(dominantShare) }} />
      {entitlement > 0 && <i style={{ left: along(entitlement) }} />}
    </span>
  );
}

export function ShareKey({ scale }: { scale: number }): VNode {
  return (
    <p class="legend">
      <span class="key wide-key">Dominant share</span>
      <span class="key tick-key">Entitlement</span>
      <span class="at">0 to {percent(scale)}</span>
    </p>
  );
}

export function NoRolesYet(): VNode {
  return <Empty title="No roles yet.">A role exists from its first job.</Empty>;
}

export function Shares({ roles, limit }: { roles: RoleStanding[]; limit: number }): VNode {
  if (roles.length === 0) return <NoRolesYet />;
  const shown = leading(roles, limit);
  const scale = scaleOf(shown);
  return (
    <>
      <ul class="shares">
        {shown.map((role) => (
          <li key={role.name} title={amounts(role.used)}>
            <RoleLink role={role.name} />
            <span class="note">{role.waiting > 0 && `${number(role.waiting)} waiting`}</span>
            <span>
              {percent(role.dominantShare)} <span class="note">of {percent(role.entitlement)}</span>
            </span>
            <ShareBar role={role} scale={scale} />
          </li>
        ))}
        {roles.length > limit && <li class="note">and {counted(roles.length - limit, "other")}</li>}
      </ul>
      <ShareKey scale={scale} />
    </>
  );
}

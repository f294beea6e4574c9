/** Takes an application's instances a step towards what its user wants. Safe to call at any time. */
import { readdress, retime } from "../../actors/framework/actions.ts";
import type { AppComponent, Assignment } from "../../protocol/assignments.ts";
import { ensure } from "../../protocol/collections.ts";
import type { ComponentSpec } from "../../protocol/job-spec.ts";
import type { Addresses } from "../../protocol/slot.ts";
import { calleesFirst } from "../batch/submitting/application-check.ts";
import {
  type Application,
  changed,
  createInstance,
  groupsOf,
  type Instance,
  isWanted,
  nameOf,
  specOf,
  wanted,
} from "./application.ts";
import { move } from "./instances.ts";
import { addressesFor, isSameData, sharesSlot } from "./programs.ts";
import { takeRetries } from "./retries.ts";
import type { Work } from "./scheduler.ts";

const DEPENDENCY_FAILED = "dependency-failed";

export type Groups = ReadonlyMap<string, readonly Instance[]>;

export function reassign(app: Application, assignment: Assignment): void {
  const inUse = new Set<string>();
  for (const { component, version, slot } of app.instances.values()) {
    inUse.add(`${version} ${component}`).add(`${slot?.version} ${component}`);
  }
  for (const { spec, version } of assignment.components) inUse.delete(`${version} ${spec.name}`);
  app.former = [...app.former, ...app.assignment.components].filter(({ spec, version }) =>
    inUse.has(`${version} ${spec.name}`),
  );
  app.assignment = assignment;
  app.askAtMs = -Infinity;
  changed(app, "assignment");
}

export function converge(work: Work): void {
  const { app } = work;
  for (const instance of app.instances.values()) move(work, instance, "tick");
  for (const instance of takeRetries(app)) renew(work, instance);
  resize(work);
  if (app.assignment.isCancelled) {
    for (const instance of app.instances.values()) cancel(work, instance, "cancelled");
    return;
  }
  const groups = groupsOf(app);
  const order = calleesFirst(app.assignment.components.map(({ spec }) => spec));
  roll(work, groups, order);
  for (const { name } of order) followCallees(work, groups, groups.get(name) ?? []);
  if (app.assignment.isRetimed) retimeAttempts(work);
}

/** A slot keeps the limit with which it was made, until it is told another. */
function retimeAttempts({ app, scheduler }: Work): void {
  for (const instance of app.instances.values()) {
    const { attempt, slot } = instance;
    const { timeLimitMs } = specOf(app, instance);
    if (attempt && slot && timeLimitMs) retime(scheduler.driver, attempt, timeLimitMs, slot.id);
  }
}

function cancel(work: Work, instance: Instance, reason: string): void {
  if (instance.state === "ended") return;
  move(work, instance, "stop");
  if (instance.attempt === null) Object.assign(instance, { fate: "cancelled", reason });
}

function findStillCalled(app: Application): Set<string> {
  const called = new Set<string>();
  if (app.former.length === 0) return called;
  const groups = groupsOf(app);
  const callers = app.assignment.components.map(({ spec }) => spec.name);
  for (const caller of callers) {
    const live = (groups.get(caller) ?? []).filter(
      ({ attempts, attempt, state }) => state !== "ended" && (attempts > 0 || attempt !== null),
    );
    for (const spec of new Set(live.map((instance) => specOf(app, instance)))) {
      const removed = (spec.calls ?? []).filter((name) => !callers.includes(name));
      for (const name of removed) called.add(name);
      callers.push(...removed);
    }
  }
  return called;
}

function resize(work: Work): void {
  const { app } = work;
  app.stillCalled = findStillCalled(app);
  for (const [name, instance] of app.instances) {
    if (isWanted(app, instance)) continue;
    move(work, instance, "stop");
    if (instance.state !== "ended") continue;
    app.instances.delete(name);
    changed(app, instance);
  }
  for (const component of app.assignment.components) {
    const isFirst = !app.instances.has(nameOf({ component: component.spec.name, index: 0 }));
    for (let index = 0; index < component.count; index += 1) {
      const name = nameOf({ component: component.spec.name, index });
      if (app.instances.has(name)) continue;
      const instance = { ...createInstance(component, index), isAwaited: isFirst };
      app.instances.set(name, instance);
      changed(app, instance);
    }
  }
}

/** Callees first, one instance at a time, starting with those that serve nobody now. */
function roll(work: Work, groups: Groups, order: readonly ComponentSpec[]): void {
  const { app } = work;
  let isHeld = false;
  for (const { name } of order) {
    const { spec, version } = wanted(app, name) as AppComponent;
    const group = (groups.get(name) ?? []).filter((instance) => isWanted(app, instance));
    const unchanged = new Map<number, boolean>();
    for (const instance of group.filter((one) => one.version !== version)) {
      const isUnchanged = ensure(unchanged, instance.version, () =>
        isSameData({ ...specOf(app, instance), indices: [] }, { ...spec, indices: [] }),
      );
      const isUntried = instance.attempts === 0 && instance.attempt === null;
      if (isUnchanged || isUntried) changed(app, Object.assign(instance, { version }));
    }
    const outdated = group.filter((instance) => instance.version !== version);
    isHeld ||= group.some((instance) => instance.isOnTrial && instance.version === version);
    if (isHeld || outdated.length === 0) continue;
    const next = outdated.find(({ state }) => state !== "ready") ?? (outdated[0] as Instance);
    renew(work, Object.assign(next, { version, isOnTrial: true }));
    isHeld = true;
  }
}

function renew(work: Work, instance: Instance): void {
  Object.assign(instance, { failures: 0, streak: 0, fate: null, reason: null });
  changed(work.app, instance);
  move(work, instance, "renew");
}

type Standing = "ready" | "unready" | "failed";

/** A component is ready once each of its first instances has been, and while any instance is. */
function standingOf(app: Application, groups: Groups, component: string): Standing {
  const group = (groups.get(component) ?? []).filter((instance) => isWanted(app, instance));
  const serves = ({ state, fate }: Instance): boolean => state === "ready" || fate === "succeeded";
  const awaited = group.filter(({ isAwaited }) => isAwaited);
  if (awaited.length === 0 && (group.length === 0 || group.some(serves))) return "ready";
  const isOver = ({ state }: Instance): boolean => state === "ended";
  return awaited.some(isOver) || group.every(isOver) ? "failed" : "unready";
}

/** Of each sibling that the component calls, or comes after. */
export function standingsFor(
  app: Application,
  groups: Groups,
  { calls = [], after, afterAny }: ComponentSpec,
): { sibling: string; until: string; standing: Standing }[] {
  const ending = (sibling: string, mustSucceed: boolean): Standing => {
    const group = groups.get(sibling) ?? [];
    if (group.some(({ state }) => state !== "ended")) return "unready";
    return mustSucceed && group.some(({ fate }) => fate !== "succeeded") ? "failed" : "ready";
  };
  return [
    ...calls.map((sibling) => ({
      sibling,
      until: "be ready",
      standing: standingOf(app, groups, sibling),
    })),
    ...after.map((sibling) => ({ sibling, until: "succeed", standing: ending(sibling, true) })),
    ...afterAny.map((sibling) => ({ sibling, until: "end", standing: ending(sibling, false) })),
  ];
}

/** Starts those whose callees are ready, and tells those that run of changed addresses. */
function followCallees(work: Work, groups: Groups, group: readonly Instance[]): void {
  const { app, scheduler } = work;
  const { driver } = scheduler;
  const byVersion = new Map<number, { callees: Standing[]; addresses: Addresses; text: string }>();
  for (const instance of group) {
    const spec = specOf(app, instance);
    const { callees, addresses, text } = ensure(byVersion, instance.version, () => {
      const addresses = addressesFor(app, groups, spec);
      const callees = standingsFor(app, groups, spec).map(({ standing }) => standing);
      return { callees, addresses, text: JSON.stringify(addresses) };
    });
    const { attempt, slot } = instance;
    if (attempt !== null) {
      if (!driver.isActive || instance.state === "stopping" || app.told.get(attempt) === text)
        continue;
      app.told.set(attempt, text);
      readdress(driver, attempt, addresses);
    } else if (callees.includes("failed")) {
      cancel(work, instance, DEPENDENCY_FAILED);
    } else if (instance.reason === DEPENDENCY_FAILED) {
      renew(work, instance);
    } else if (slot && !sharesSlot(specOf(app, { ...instance, version: slot.version }), spec)) {
      move(work, instance, "unseat");
    } else if (driver.isActive && !callees.includes("unready")) {
      move(work, instance, "start", addresses);
    }
  }
}

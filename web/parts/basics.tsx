/** The small pieces that every view is made of. */
import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import { linkTo, linkWith, type Params } from "../lib/address.ts";
import { sentence } from "../lib/format.ts";
import type { Live } from "../lib/live.ts";
import { roleTone, toned } from "../lib/theme.ts";

interface Parent {
  children?: ComponentChildren;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · allot`;
  }, [title]);
}

export function PageHead({ title, children }: Parent & { title: string }): VNode {
  useTitle(title);
  return (
    <div class="page-head">
      <h1>{title}</h1>
      {children}
    </div>
  );
}

interface PanelProps extends Parent {
  title: string;
  note?: ComponentChildren;
  tools?: ComponentChildren;
}

export function Panel({ title, note, tools, children }: PanelProps): VNode {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {note && <span class="note">{note}</span>}
        {tools && <div class="tools">{tools}</div>}
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: Parent & { title: string }): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

/** Shows an answer, or that there is none yet, or why there is none. */
export function Loaded<Data>(props: {
  live: Live<Data>;
  children: (data: Data) => ComponentChildren;
}): VNode {
  const { data, error, isStale } = props.live;
  if (data !== undefined) {
    return (
      <div aria-busy={isStale}>
        {error && <p class="outdated">Not up to date. {sentence(error.message)}</p>}
        {props.children(data)}
      </div>
    );
  }
  if (!error) return <div class="empty loading">Loading…</div>;
  return (
    <Empty title={sentence(error.message)}>{error.isPassing && "This page keeps trying."}</Empty>
  );
}

/** The word says the state too, for those who cannot tell the colours apart. */
export function State({ state }: { state: string }): VNode {
  return (
    <span class="state" data-state={state}>
      {state}
    </span>
  );
}

/** The cluster's messages have commands in backquotes. */
export function withCode(message: string): (string | VNode)[] {
  return message
    .split(/`([^`]+)`/)
    .map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part));
}

export function Key({ tone, children }: Parent & { tone: string }): VNode {
  return (
    <span class="key" style={toned(tone)}>
      {children}
    </span>
  );
}

export function RoleLink({ role }: { role: string }): VNode {
  return (
    <a class="key" style={toned(roleTone(role))} href={linkTo("jobs", { role })}>
      {role}
    </a>
  );
}

export function AgentLink({ agent }: { agent: string | null }): VNode {
  return agent === null ? <>–</> : <a href={linkTo("agents", { agent })}>{agent}</a>;
}

export function Meter({ part }: { part: number }): VNode {
  return (
    <span class="bar" aria-hidden="true">
      <span style={{ width: `${Math.min(1, part || 0) * 100}%` }} />
    </span>
  );
}

interface ChoiceProps {
  label: string;
  /** The parameter of the address that holds the choice. */
  param: string;
  value: string;
  options: readonly (readonly [value: string, label: ComponentChildren])[];
  /** Other changes that go with a choice, such as to leave a later page. */
  resets?: Params;
  look?: "segments" | "tabs";
}

export function Choice(props: ChoiceProps): VNode {
  const { label, param, value, options, resets, look = "segments" } = props;
  return (
    <nav class={look} aria-label={label}>
      {options.map(([option, text]) => (
        <a
          key={option}
          href={linkWith({ ...resets, [param]: option })}
          aria-current={option === value}
        >
          {text}
        </a>
      ))}
    </nav>
  );
}

type Fact = readonly [label: string, value: ComponentChildren];

/** A fact with no value is left out. */
export function Facts({ facts }: { facts: readonly Fact[] }): VNode {
  return (
    <dl class="facts">
      {facts
        .filter(([, value]) => value)
        .map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

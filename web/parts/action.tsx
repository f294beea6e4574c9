/** Buttons that change the cluster, and the one dialog in which each asks first. */
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { asApiError, request } from "../lib/api.ts";
import { sentence } from "../lib/format.ts";
import { refresh } from "../lib/live.ts";
import { Store, useStore } from "../lib/store.ts";

/** If it is filled in, it is a key of the request's body. */
export interface Field {
  readonly name: string;
  readonly label: string;
  /** What holds if it is left empty. */
  readonly placeholder?: string;
  /** It is picked in the browser's time zone, and sent in UTC. */
  readonly isTime?: boolean;
  readonly hint?: string | false | undefined;
}

interface ActionProps {
  label: string;
  question: string;
  path: string;
  method?: "POST" | "DELETE";
  body?: object;
  fields?: readonly Field[];
  isDestructive?: boolean;
  /** What will happen. */
  children: ComponentChildren;
}

/** A copy of what the button said when it was pressed, so that nothing changes under the pointer. */
interface Asked extends ActionProps {
  /** Makes a second try after a timeout harmless. */
  readonly key: string;
  /** The button has gone, or would ask something else now. */
  readonly isOutdated?: boolean;
}

const asked = new Store<Asked | null>(null);
addEventListener("hashchange", () => asked.set(null));

export function Action(props: ActionProps): VNode {
  const { label, question } = props;
  useEffect(
    () => () => {
      if (asked.value?.question === question) asked.set({ ...asked.value, isOutdated: true });
    },
    [question],
  );
  const ask = (): void =>
    asked.set({ ...props, key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  return (
    <button type="button" class="button" aria-haspopup="dialog" onClick={ask}>
      {label}
    </button>
  );
}

export function Question(): VNode | null {
  const one = useStore(asked);
  useEffect(() => () => asked.set(null), []);
  return one && <Dialog key={one.key} action={one} />;
}

function Dialog({ action }: { action: Asked }): VNode {
  const { label, question, path, method = "POST", fields = [], isOutdated, key } = action;
  const dialog = useRef<HTMLDialogElement>(null);
  const [isBusy, setBusy] = useState(false);
  const [refusal, setRefusal] = useState<string>();
  useLayoutEffect(() => dialog.current?.showModal(), []);

  async function act(event: Event & { currentTarget: HTMLFormElement }): Promise<void> {
    event.preventDefault();
    if (isBusy || isOutdated) return;
    const body = { ...action.body, ...valuesOf(fields, new FormData(event.currentTarget)) };
    setBusy(true);
    try {
      await request(path, { method, body, key });
      dialog.current?.close();
    } catch (error) {
      setRefusal(sentence(asApiError(error).message));
      setBusy(false);
    }
    refresh();
  }

  const isTooLate = isOutdated && !isBusy;
  const problem = isTooLate ? "This has changed meanwhile. Go back to see how it is now." : refusal;
  const forget = (): void => asked.set(asked.value?.key === key ? null : asked.value);
  return (
    <dialog ref={dialog} aria-labelledby="question" onClose={forget}>
      <form onSubmit={act}>
        <h2 id="question">{question}</h2>
        <p>{action.children}</p>
        {fields.map((field) => (
          <Input key={field.name} field={field} />
        ))}
        <footer>
          <button type="button" class="button" onClick={() => dialog.current?.close()}>
            Back
          </button>
          <button
            type="submit"
            class={action.isDestructive ? "button danger" : "button primary"}
            aria-busy={isBusy}
            disabled={isTooLate}
          >
            {label}
          </button>
        </footer>
        {/* Below the buttons, so that they stay where they are. */}
        {problem && (
          <p class="problem" role="alert">
            {problem}
          </p>
        )}
      </form>
    </dialog>
  );
}

function valuesOf(fields: readonly Field[], form: FormData): Record<string, string> {
  const entries = fields.flatMap(({ name, isTime }) => {
    const text = `${form.get(name)}`.trim();
    return text === "" ? [] : [[name, isTime ? new Date(text).toISOString() : text]];
  });
  return Object.fromEntries(entries);
}

function Input({ field: { name, label, placeholder, hint, isTime } }: { field: Field }): VNode {
  const id = `field-${name}`;
  const common = { id, name, "aria-describedby": hint ? `${id}-hint` : undefined };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {isTime ? (
        <input {...common} type="datetime-local" max="9999-12-31T23:59" />
      ) : (
        <input {...common} placeholder={placeholder} autocomplete="off" spellcheck={false} />
      )}
      {hint && (
        <span id={`${id}-hint`} class="note">
          {hint}
        </span>
      )}
    </div>
  );
}

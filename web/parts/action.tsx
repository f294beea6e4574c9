import type { ComponentChildren, VNode } from "preact";
import { useId, useRef, useState } from "preact/hooks";
import { asApiError, request } from "../lib/api.ts";
import { sentence } from "../lib/format.ts";
import { refresh } from "../lib/live.ts";

interface ActionProps {
  label: string;
  question: string;
  /** What is posted to. */
  path: string;
  isDestructive?: boolean;
  /** What will happen. */
  children: ComponentChildren;
}

/** A button that changes the cluster, after asking. A refusal is shown where the question was. */
export function Action({ label, question, path, isDestructive, children }: ActionProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const [isBusy, setBusy] = useState(false);
  const [problem, setProblem] = useState<string>();

  function ask(): void {
    setProblem(undefined);
    dialog.current?.showModal();
  }

  async function act(): Promise<void> {
    if (isBusy) return;
    setBusy(true);
    try {
      await request(path, { method: "POST", body: {} });
      dialog.current?.close();
    } catch (error) {
      setProblem(sentence(asApiError(error).message));
    }
    setBusy(false);
    refresh();
  }

  return (
    <>
      <button type="button" class="button" onClick={ask}>
        {label}
      </button>
      <dialog ref={dialog} aria-labelledby={id}>
        <h2 id={id}>{question}</h2>
        <p>{children}</p>
        {problem && (
          <p class="problem" role="alert">
            {problem}
          </p>
        )}
        <footer>
          <button type="button" class="button" onClick={() => dialog.current?.close()}>
            Back
          </button>
          <button
            type="button"
            class={isDestructive ? "button danger" : "button primary"}
            aria-busy={isBusy}
            onClick={act}
          >
            {label}
          </button>
        </footer>
      </dialog>
    </>
  );
}

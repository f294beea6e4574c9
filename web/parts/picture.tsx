/** A canvas of things that can be pointed at, reached with the arrow keys, and opened. */
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { go } from "../lib/address.ts";
import { type Box, useCanvas } from "../lib/canvas.ts";

const TIP_WIDTH = 240;
/** A thing may be one pixel wide, which nobody can point at. */
const SLACK = 2;

export interface Thing extends Box {
  readonly key: string;
}

interface Scene<Item extends Thing> {
  readonly width: number;
  readonly height: number;
  /** In reading order. */
  readonly items: readonly Item[];
}

interface PictureProps<Item extends Thing, Drawn extends Scene<Item>> {
  label: string;
  scene: Drawn & Scene<Item>;
  draw(context: CanvasRenderingContext2D, scene: Drawn): void;
  describe(item: Item): ComponentChildren;
  linkOf(item: Item): string;
  /** The key of the one that is open. */
  chosen?: string | undefined;
}

function itemAt<Item extends Thing>(items: readonly Item[], x: number, y: number) {
  return items.findLast(
    (item) =>
      y >= item.y &&
      y <= item.y + item.height &&
      x >= item.x - SLACK &&
      x <= item.x + item.width + SLACK,
  );
}

/** The nearest thing in the next row up or down. */
function across<Item extends Thing>(items: readonly Item[], from: Item, way: 1 | -1) {
  const distance = ({ x, y }: Item): number => Math.abs(y - from.y) * 1e6 + Math.abs(x - from.x);
  let nearest: Item | undefined;
  for (const item of items) {
    if ((item.y - from.y) * way <= 0) continue;
    if (!nearest || distance(item) < distance(nearest)) nearest = item;
  }
  return nearest;
}

/** Undefined for a key that moves nothing. */
function step<Item extends Thing>(items: readonly Item[], from: Item | undefined, key: string) {
  if (key === "End") return items.at(-1);
  if (key === "Home" || (!from && key.startsWith("Arrow"))) return items[0];
  if (!from) return undefined;
  if (key === "ArrowLeft") return items[items.indexOf(from) - 1] ?? from;
  if (key === "ArrowRight") return items[items.indexOf(from) + 1] ?? from;
  if (key === "ArrowUp") return across(items, from, -1) ?? from;
  return key === "ArrowDown" ? (across(items, from, 1) ?? from) : undefined;
}

function place({ x, y, width, height }: Box): Record<string, string> {
  return { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` };
}

export function Picture<Item extends Thing, Drawn extends Scene<Item>>(
  props: PictureProps<Item, Drawn>,
): VNode {
  const { label, scene, describe, linkOf } = props;
  const { items } = scene;
  const canvas = useCanvas<Drawn>(scene, props.draw);
  const ring = useRef<HTMLDivElement>(null);
  const [pointed, point] = useState<{ key: string; byKey?: boolean }>();
  const current = pointed && items.find(({ key }) => key === pointed.key);
  const chosen = items.find(({ key }) => key === props.chosen);
  useEffect(() => {
    if (pointed?.byKey) ring.current?.scrollIntoView({ block: "nearest" });
  }, [pointed]);

  function onKeyDown(event: KeyboardEvent): void {
    if (event.altKey || event.metaKey) return;
    if (event.key === "Enter" && current) go(linkOf(current));
    if (event.key === "Escape") point(undefined);
    const next = step(items, current ?? chosen, event.key);
    if (!next) return;
    event.preventDefault();
    point({ key: next.key, byKey: true });
  }

  function onClick({ offsetX, offsetY }: MouseEvent): void {
    const item = itemAt(items, offsetX, offsetY);
    if (item) go(linkOf(item));
  }

  const tipLeft = Math.max(0, Math.min(current?.x ?? 0, scene.width - TIP_WIDTH));
  return (
    <div class="picture">
      <canvas
        ref={canvas}
        tabIndex={0}
        aria-label={`${label}. Arrow keys move, and Enter opens.`}
        class={current && "pointing"}
        onKeyDown={onKeyDown}
        onClick={onClick}
        onMouseMove={({ offsetX, offsetY }) => point(itemAt(items, offsetX, offsetY))}
        onMouseLeave={() => point(undefined)}
        onBlur={() => point(undefined)}
      />
      {chosen && <div class="ring" style={place(chosen)} />}
      {current && <div class="ring" style={place(current)} ref={ring} />}
      <div role="status">
        {current && (
          <div class="tip" style={{ left: `${tipLeft}px`, top: `${current.y + current.height}px` }}>
            {describe(current)}
          </div>
        )}
      </div>
    </div>
  );
}

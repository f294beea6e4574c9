import type { RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useStore } from "./store.ts";
import { isDark } from "./theme.ts";

/** Browsers draw nothing at all on a canvas with more pixels, or a longer side. */
const MAX_PIXELS = 16_000_000;
const MAX_SIDE = 32_000;

export interface Box {
  readonly x: number;
  readonly y: number;
  readonly width: number;
  readonly height: number;
}

export function useWidth(): [RefObject<HTMLDivElement | null>, number] {
  const ref = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const element = ref.current;
    if (!element) return;
    setWidth(element.clientWidth);
    const observer = new ResizeObserver(() => setWidth(element.clientWidth));
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return [ref, width];
}

/** Calls `draw`, in CSS pixels, whenever the scene or the theme changes. */
export function useCanvas<Scene extends { width: number; height: number }>(
  scene: Scene,
  draw: (context: CanvasRenderingContext2D, scene: Scene) => void,
): RefObject<HTMLCanvasElement | null> {
  const ref = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => {
    const { width, height } = scene;
    const context = ref.current?.getContext("2d");
    if (!context || width === 0) return;
    const { canvas } = context;
    const most = Math.min(Math.sqrt(MAX_PIXELS / (width * height)), MAX_SIDE / height);
    const scale = Math.min(devicePixelRatio, most);
    canvas.width = Math.round(width * scale);
    canvas.height = Math.round(height * scale);
    canvas.style.height = `${height}px`;
    context.scale(scale, scale);
    context.textBaseline = "middle";
    draw(context, scene);
  }, [scene, draw, useStore(isDark)]);
  return ref;
}

export function fillBox(
  context: CanvasRenderingContext2D,
  { x, y, width, height }: Box,
  colour: string,
  radius: number,
): void {
  context.fillStyle = colour;
  context.beginPath();
  context.roundRect(x, y, width, height, radius);
  context.fill();
}

/** The text, cut to fit in the context's font. */
export function fitted(context: CanvasRenderingContext2D, text: string, room: number): string {
  const { width } = context.measureText(text);
  if (width <= room) return text;
  return `${text.slice(0, Math.max(0, Math.floor((text.length * room) / width) - 2))}…`;
}

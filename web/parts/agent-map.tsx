/** Agents as tiles that fill with use. A few are named; thousands shrink to a square each. */
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { AgentMap, MappedAgent } from "../../src/gateway/dashboard/wire.ts";
import { linkTo, type Params } from "../lib/address.ts";
import { type Box, fillBox, fitted, useWidth } from "../lib/canvas.ts";
import { amount, counted, percent, quantity, resourceTitle } from "../lib/format.ts";
import { cssValue, font } from "../lib/theme.ts";
import { State } from "./basics.tsx";
import { Picture, type Thing } from "./picture.tsx";

const HEADING_HEIGHT = 24;
const GROUP_GAP = 10;
const NAMED = { width: 104, height: 56, gap: 6 };
const SQUARE_SIDES = [34, 26, 20, 16, 13, 11, 9, 7, 6, 5, 4, 3];

const STATE_TONES = new Map([
  ["on-hold", "pending"],
  ["draining", "pending"],
  ["drained", "pending"],
  ["unhealthy", "failed"],
  ["unreachable", "failed"],
  ["lost", "failed"],
]);

interface Tile extends Thing {
  readonly agent: MappedAgent;
}

interface MapScene {
  readonly width: number;
  readonly height: number;
  readonly items: Tile[];
  readonly headings: { text: string; y: number }[];
  readonly show: string;
}

type Size = typeof NAMED;

function gridOf({ groups }: AgentMap, width: number, size: Size) {
  const columns = Math.max(1, Math.floor((width + size.gap) / (size.width + size.gap)));
  const heading = groups.some(({ name }) => name !== null) ? HEADING_HEIGHT : 0;
  const heights = groups.map(
    ({ agents }) => heading + Math.ceil(agents.length / columns) * (size.height + size.gap),
  );
  const height = heights.reduce((sum, one) => sum + one + GROUP_GAP, -GROUP_GAP - size.gap);
  return { size, columns, heading, heights, height };
}

/** With the largest tiles that fit, or nearly. Headings take room that no smaller tile would save. */
function layOut(map: AgentMap, show: string, width: number, fitHeight: number): MapScene {
  const squares = SQUARE_SIDES.map((side) => {
    return { width: side, height: side, gap: side > 12 ? 3 : side > 6 ? 2 : 1 };
  });
  const grids = [NAMED, ...squares].map((size) => gridOf(map, width, size));
  const room = fitHeight + (map.groups.length - 1) * 2 * HEADING_HEIGHT;
  const { size, columns, heading, heights, height } = grids.reduce((best, smaller) =>
    best.height <= room ? best : smaller,
  );
  const pitch = size === NAMED ? (width + size.gap) / columns : size.width + size.gap;
  const scene: MapScene = { width, height, items: [], headings: [], show };
  let top = 0;
  for (const [at, { name, agents }] of map.groups.entries()) {
    const text = `${name ?? "none"}  ·  ${counted(agents.length, "agent")}`;
    if (heading) scene.headings.push({ text, y: top + 9 });
    for (const [place, agent] of agents.entries()) {
      const x = Math.round((place % columns) * pitch);
      const y = top + heading + Math.floor(place / columns) * (size.height + size.gap);
      const box = { x, y, width: Math.floor(pitch - size.gap), height: size.height };
      scene.items.push({ ...box, key: agent[0], agent });
    }
    top += (heights[at] ?? 0) + GROUP_GAP;
  }
  return scene;
}

function inWords(show: string, [, , used, total]: MappedAgent): string {
  if (show === "load") return total === 0 ? "not measured" : `${percent(used / total)} busy`;
  if (total === 0) return `no ${resourceTitle(show)}`;
  return `${quantity(show, used)} of ${amount(show, total)}`;
}

function drawNamed(context: CanvasRenderingContext2D, tile: Tile, show: string): void {
  const { x, y, width, agent } = tile;
  const [name, state, used, total] = agent;
  const trouble = STATE_TONES.get(state);
  const room = width - 16;
  fillBox(context, tile, trouble ? `${cssValue(trouble)}22` : cssValue("well"), 6);
  context.font = font(12, 550);
  context.fillStyle = cssValue("text");
  context.fillText(fitted(context, name, room), x + 8, y + 15);
  context.font = font(11);
  context.fillStyle = cssValue("muted");
  context.fillText(fitted(context, trouble ? state : inWords(show, agent), room), x + 8, y + 31);
  const bar: Box = { x: x + 8, y: y + 43, width: room, height: 5 };
  fillBox(context, bar, cssValue("line"), 2.5);
  const filled = { ...bar, width: room * Math.min(1, used / total || 0) };
  fillBox(context, filled, cssValue(trouble ?? "accent"), 2.5);
}

function drawSquare(context: CanvasRenderingContext2D, tile: Tile): void {
  const [, state, used, total] = tile.agent;
  const trouble = STATE_TONES.get(state);
  const fill = (colour: string): void => {
    if (tile.width > 8) return fillBox(context, tile, colour, 2);
    context.fillStyle = colour;
    context.fillRect(tile.x, tile.y, tile.width, tile.height);
  };
  fill(cssValue(trouble ?? (total === 0 ? "well" : "line")));
  if (trouble || used === 0 || total === 0) return;
  context.globalAlpha = 0.2 + 0.8 * Math.min(1, used / total);
  fill(cssValue("accent"));
  context.globalAlpha = 1;
}

function draw(context: CanvasRenderingContext2D, { items, headings, show }: MapScene): void {
  context.font = font(12, 550);
  context.fillStyle = cssValue("muted");
  for (const { text, y } of headings) context.fillText(text, 0, y);
  for (const tile of items) {
    if (tile.height === NAMED.height) drawNamed(context, tile, show);
    else drawSquare(context, tile);
  }
}

interface AgentPictureProps {
  map: AgentMap;
  show: string;
  fitHeight: number;
  /** Of the address, to keep when an agent is opened. */
  params?: Params;
}

export function AgentPicture({ map, show, fitHeight, params }: AgentPictureProps): VNode {
  const [holder, width] = useWidth();
  const scene = useMemo(() => layOut(map, show, width, fitHeight), [map, show, width, fitHeight]);
  return (
    <div class="padded">
      <div ref={holder}>
        <Picture
          label={`Map of ${counted(scene.items.length, "agent")}`}
          scene={scene}
          draw={draw}
          chosen={params?.agent?.toString()}
          linkOf={({ key }) => linkTo("agents", { ...params, agent: key })}
          describe={({ agent }) => (
            <>
              <strong>{agent[0]}</strong>
              <State state={agent[1]} />
              <span>{inWords(show, agent)}</span>
            </>
          )}
        />
      </div>
      {scene.items[0]?.height !== NAMED.height && (
        <p class="legend">
          <span class="key ramp-key">idle to full</span>
          <State state="draining" />
          <span class="state" data-state="unreachable">
            unhealthy or unreachable
          </span>
        </p>
      )}
    </div>
  );
}

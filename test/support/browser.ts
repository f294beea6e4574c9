/** Chromium, for the dashboard's tests, its benchmark and its screenshots. */
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";
import type { Endpoint } from "../../src/client/locate.ts";
import { TokenApi } from "../../src/client/tokens.ts";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const FLAGS = [
  "--disable-gpu",
  // Left to itself, it calls its maker's servers.
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  "--no-proxy-server",
  // Each window would draw an unseen address bar, which costs more than the page. This list
  // replaces Playwright's own, which needs the last two.
  "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,PaintHolding,DestroyProfileOnBrowserClose",
];

/** The program in ALLOT_CHROMIUM, or else on PATH. */
export function findChromium(): string | undefined {
  const dirs = (process.env.PATH ?? "").split(delimiter);
  const onPath = NAMES.flatMap((name) => dirs.map((dir) => join(dir, name)));
  return process.env.ALLOT_CHROMIUM || onPath.find((path) => existsSync(path));
}

export function launchBrowser(): Promise<Browser> {
  const executablePath = findChromium();
  if (!executablePath) throw new Error("This needs chromium on PATH, or in ALLOT_CHROMIUM.");
  return chromium.launch({ executablePath, args: FLAGS });
}

/** A link like the one that `allot status` prints. */
export async function signInLink(endpoint: Endpoint): Promise<string> {
  const tokens = new TokenApi(endpoint);
  const { code } = await tokens.createSignInCode().finally(() => tokens.close());
  return `${endpoint.urls[0]}/#sign-in=${code}`;
}

export async function signedInPage(
  browser: Browser,
  endpoint: Endpoint,
  options: BrowserContextOptions,
): Promise<Page> {
  const page = await browser.newPage(options);
  await page.goto(await signInLink(endpoint));
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  return page;
}

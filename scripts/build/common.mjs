import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));

export const LAZY_IMPORT = /(?<!typeof )\bimport\(\s*"(?!node:)([^"]+)"\s*\)/g;

export const FOR_NODE = {
  absWorkingDir: root,
  bundle: true,
  platform: "node",
  target: "node20",
  // Names stay, for stack traces and profiles.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  external: ["koffi", "esbuild", "bufferutil", "utf-8-validate"],
  logLevel: "warning",
};

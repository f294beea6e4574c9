/** `npm run diagrams`: writes docs/lifecycles.md from the statecharts. */
import { writeFileSync } from "node:fs";
import { drawPage, PAGE } from "../test/statecharts/diagrams.ts";

writeFileSync(PAGE, await drawPage());
console.log("wrote docs/lifecycles.md");

/** `npm run reference`: writes docs/reference from the code. */
import { writeFileSync } from "node:fs";
import { drawPage, PAGES, pathOf } from "../test/reference/pages.ts";

for (const name of Object.keys(PAGES)) {
  writeFileSync(pathOf(name), await drawPage(name));
  console.log(`wrote docs/reference/${name}`);
}

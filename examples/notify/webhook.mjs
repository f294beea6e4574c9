// Posts each notification, as it is, to the URL in a file. Such a URL is often a secret, and anyone
// on the machine can read a command's arguments.
// Usage: allot up --notify-command 'node /etc/allot/webhook.mjs /etc/allot/webhook.url'
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";

const response = await fetch(readFileSync(process.argv[2], "utf8").trim(), {
  method: "POST",
  headers: { "content-type": "application/json" },
  body: await text(process.stdin),
  // A redirect would turn the POST into a GET, which tells nobody.
  redirect: "error",
});

// With any exit code but 0, allot tries again.
if (!response.ok) {
  console.error(`the webhook answered ${response.status}`);
  process.exit(1);
}

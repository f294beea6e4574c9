// Mails a job's owner, through the `sendmail` on the PATH.
// Usage: allot up --notify-command 'node /etc/allot/mail.mjs example.org'
import { execFileSync } from "node:child_process";
import { json } from "node:stream/consumers";

const [domain] = process.argv.slice(2);
const { event, job } = await json(process.stdin);
const to = domain ? `${job.user}@${domain}` : job.user;
const what = event === "begin" ? "has begun" : `has ended: ${job.state}`;

const body = [
  `Job ${job.id} (${job.name}) ${what}.`,
  ...Object.entries(job.counts).flatMap(([state, n]) => (n > 0 ? `Tasks ${state}: ${n}` : [])),
  `See: allot job show ${job.id}`,
].join("\n");

// A job's name is any text that its user chose, so it is in no header, and the body is encoded.
const message = [
  `To: ${to}`,
  `Subject: allot job ${job.id} ${what}`,
  "MIME-Version: 1.0",
  "Content-Type: text/plain; charset=utf-8",
  "Content-Transfer-Encoding: base64",
  "",
  ...Buffer.from(`${body}\n`)
    .toString("base64")
    .match(/.{1,76}/g),
  "",
].join("\n");

// If it fails, so does this program, and allot tries again.
execFileSync("sendmail", ["-i", "--", to], {
  input: message,
  stdio: ["pipe", "ignore", "inherit"],
});

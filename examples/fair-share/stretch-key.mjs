// One task: derives a key, slowly on purpose, with its index as the salt.
import { pbkdf2Sync } from "node:crypto";

const ROUNDS = 1_500_000;

const key = pbkdf2Sync("correct horse", process.env.ALLOT_TASK_INDEX, ROUNDS, 8, "sha256");
console.log(key.toString("hex"));

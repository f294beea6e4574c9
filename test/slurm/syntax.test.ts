import fc from "fast-check";
import { expect, test } from "vitest";
import { readTimestamp } from "../../src/job-file/sbatch/clock.ts";
import { readWords, syntaxOf } from "../../src/job-file/sbatch/getopt.ts";
import { compressHosts, expandHosts } from "../../src/job-file/sbatch/hostlist.ts";
import { directivesInEnv, optionsOf } from "../../src/job-file/sbatch/table.ts";
import { eachIndex, type IndexRange, sliceIndices } from "../../src/protocol/indices.ts";
import { formatIndices, readJobId } from "../../src/slurm/jobs/ids.ts";
import { clock, fineClock, memory, shortClock } from "../../src/slurm/text/values.ts";
import { seed } from "../support/wait.ts";

const SYNTAX = syntaxOf("t,time= time-min= v,verbose k,no-kill? users|user=");
const read = (line: string, stops = false) =>
  [...readWords(line.split(" "), SYNTAX, stops)]
    .map((word) => Object.values(word).join(":"))
    .join(" ");

test.each([
  [
    "-vt5 -t 6 --time=7 --time 8",
    "option:verbose: option:time:5 option:time:6 option:time:7 option:time:8",
  ],
  ["--time-m 1 --use=a --verb", "option:time-min:1 option:users:a option:verbose:"],
  [
    "-k off -koff --no-kill=off",
    "option:no-kill: operand:off option:no-kill:off option:no-kill:off",
  ],
  ["a -v -- -v", "operand:a option:verbose: operand:-v"],
  [
    "--tim -z --verbose=1 -t",
    "ambiguous:--tim:time,time-min unknown:-z takes-no-value:--verbose needs-value:-t",
  ],
])("%s is read as getopt does", (line, words) => {
  expect(read(line)).toBe(words);
});

test("a command keeps its own options", () => {
  expect(read("-v ls -t", true)).toBe("option:verbose: operand:ls operand:-t");
});

test.each(["sbatch", "srun", "salloc"] as const)(
  "every variable of %s is an option's",
  (command) => {
    const everything = new Proxy({}, { get: () => "1" });
    const names = optionsOf(command).map(({ name }) => name);
    expect(names).toEqual(expect.arrayContaining([...directivesInEnv(command, everything).keys()]));
  },
);

test("a list of hosts gives back the hosts that it was made from", () => {
  const host = fc.stringMatching(/^(n|gpu-|a1b)0?(9|10|11|99|100|101)?$/);
  const roundTrip = fc.property(fc.array(host), (hosts) => {
    expect(expandHosts(compressHosts(hosts))).toEqual(hosts);
  });
  fc.assert(roundTrip, { seed: seed() });
});

test.each(["a[1-", "a[2-1]", "a[x]", "a]", "a[1-999]b[1-999]c[1-999]", "a[0-99999999999]"])(
  "%s is refused as a list of hosts",
  (list) => expect(() => expandHosts(list)).toThrow(list),
);

test("any part of an array's indices is printed as an id that names just that part", () => {
  const lengths = fc.tuple(
    fc.integer({ min: 1, max: 3 }),
    fc.nat(14),
    fc.integer({ min: 1, max: 3 }),
  );
  const named = fc.property(
    fc.array(lengths, { minLength: 1 }),
    fc.nat(30),
    fc.nat(30),
    (parts, start, more) => {
      let last = -1;
      const ranges = parts.map(([gap, steps, step]): IndexRange => {
        const first = last + gap;
        last = first + steps * step;
        return [first, last, step];
      });
      const wanted = [...eachIndex(ranges)].slice(start, start + more + 1);
      fc.pre(wanted.length > 0);
      const text = formatIndices(sliceIndices(ranges, start, start + more + 1));
      expect([...eachIndex(readJobId(`7_[${text}%2]`)?.indices ?? [])]).toEqual(wanted);
    },
  );
  fc.assert(named, { seed: seed() });
});

const NOW = new Date(2025, 5, 15, 13, 30);

test.each([
  ["now+90", "future", [2025, 5, 15, 13, 31, 30]],
  ["now-2days", "past", [2025, 5, 13, 13, 30]],
  ["teatime", "future", [2025, 5, 15, 16]],
  ["9:05AM", "future", [2025, 5, 16, 9, 5]],
  ["16:00", "past", [2025, 5, 15, 16]],
  ["tomorrow", "future", [2025, 5, 16]],
  ["0301", "future", [2026, 2, 1]],
  ["12/24-18:00", "past", [2024, 11, 24, 18]],
  ["01.02.24", "past", [2024, 0, 2]],
  ["2030-01-20T12:34:56", "future", [2030, 0, 20, 12, 34, 56]],
] as const)("%s, in the %s", (text, tense, [year, month, ...rest]) => {
  expect(readTimestamp(text, NOW, tense)).toEqual(new Date(year, month, ...rest));
});

test.each(["", "soon", "25:00", "13:00pm", "2025-02-30", "now+1fortnight"])(
  "%j is no time",
  (text) => {
    expect(() => readTimestamp(text, NOW, "future")).toThrow("is not a time");
  },
);

test("times and sizes are written as Slurm writes them", () => {
  expect([5, 605, 3605, 90_005].map(shortClock)).toEqual([
    "0:05",
    "10:05",
    "1:00:05",
    "1-01:00:05",
  ]);
  expect([clock(65), fineClock(65.25), fineClock(3600)]).toEqual([
    "00:01:05",
    "01:05.250",
    "01:00:00",
  ]);
  expect([1000, 1536, 2048, 4000, 2 ** 20].map((mib) => memory(mib))).toEqual([
    "1000M",
    "1.50G",
    "2G",
    "4000M",
    "1T",
  ]);
});

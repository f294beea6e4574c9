// One task: counts the primes in the block of numbers that its index names.
const BLOCK = 1_000_000;

function isPrime(number) {
  if (number % 2 === 0) return number === 2;
  for (let divisor = 3; divisor * divisor <= number; divisor += 2) {
    if (number % divisor === 0) return false;
  }
  return number > 1;
}

const first = Number(process.env.ALLOT_TASK_INDEX) * BLOCK;
let primes = 0;
for (let number = first; number < first + BLOCK; number++) if (isPrime(number)) primes++;
console.log(primes);

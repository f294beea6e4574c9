/* Adds up the squares of 1 to 1,000,000, each rank taking its share. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  long long share = 0, sum;
  for (long long n = rank + 1; n <= 1000000; n += size) share += n * n;
  MPI_Allreduce(&share, &sum, 1, MPI_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);

  const char *agent = getenv("ALLOT_AGENT");
  printf("rank %d of %d on %s: the sum is %lld\n", rank, size, agent ? agent : "no agent", sum);
  MPI_Finalize();
  return 0;
}

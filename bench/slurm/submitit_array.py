"""A submitit array of argv[1] tasks that do next to nothing. It fails unless every result is right."""
import sys

import submitit

count = int(sys.argv[1])
executor = submitit.AutoExecutor(folder="logs", cluster="slurm")
executor.update_parameters(timeout_min=10, slurm_mem="500M")
jobs = executor.map_array(pow, range(count), [2] * count)
assert [job.result() for job in jobs] == [n * n for n in range(count)]

"""Adds up squares on two workers of dask-jobqueue, and prints the sum and their jobs' ids as JSON."""
import json
import os

from dask.distributed import Client
from dask_jobqueue import SLURMCluster

if __name__ == "__main__":
    with SLURMCluster(
        cores=1,
        memory="1GB",
        walltime="00:05:00",
        queue="gpu",
        log_directory="logs",
        scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
    ) as cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2)
        total = client.submit(sum, client.map(lambda n: n * n, range(100))).result()
        jobs = client.run(lambda: os.environ["SLURM_JOB_ID"])
        print(json.dumps([total, sorted(jobs.values())]))

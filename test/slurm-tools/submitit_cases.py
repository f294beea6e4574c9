"""Runs one use of submitit, named by the first argument, and prints what came of it as JSON."""
import json
import os
import sys
import time
from pathlib import Path

import submitit

case = sys.argv[1]
folder = Path(case).resolve()
executor = submitit.AutoExecutor(folder=folder, cluster="slurm")
executor.update_parameters(timeout_min=5, mem_gb=1)


def until(condition):
    while not condition():
        time.sleep(0.05)


def state_of(job):
    return job.get_info(mode="force").get("State")


def place():
    env = submitit.JobEnvironment()
    return [env.global_rank, env.num_tasks, env.node, env.num_nodes]


def sleep_for_good():
    (folder / "started").touch()
    time.sleep(600)


class Resumable:
    """Waits to be interrupted, and then says from what state it went on."""

    def __call__(self, checkpoints=0):
        if checkpoints == 0:
            sleep_for_good()
        return [checkpoints, os.environ["SLURM_RESTART_COUNT"]]

    def checkpoint(self, checkpoints=0):
        return submitit.helpers.DelayedSubmission(self, checkpoints + 1)


def one():
    job = executor.submit(pow, 2, 10)
    result = job.result()
    until(lambda: state_of(job) != "RUNNING")
    return [result, state_of(job)]


def array():
    executor.update_parameters(slurm_array_parallelism=2)
    return [job.result() for job in executor.map_array(pow, range(5), [2] * 5)]


def ranks():
    executor.update_parameters(nodes=2, tasks_per_node=1)
    return executor.submit(place).results()


def cancel():
    job = executor.submit(sleep_for_good)
    until((folder / "started").exists)
    job.cancel()
    until(lambda: state_of(job) != "RUNNING")
    return state_of(job)


def signal():
    job = executor.submit(Resumable())
    until((folder / "started").exists)
    os.system(f"scancel {job.job_id} --signal USR2")
    return job.result()


def time_limit():
    executor.update_parameters(timeout_min=1, slurm_signal_delay_s=45)
    return executor.submit(Resumable()).result()


print(json.dumps(globals()[case]()))

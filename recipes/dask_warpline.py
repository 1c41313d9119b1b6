"""Dask workers as Warpline jobs."""

import math
import shlex
from typing import Any

from dask_jobqueue import JobQueueCluster
from dask_jobqueue.core import Job
from distributed import Client


class WarplineJob(Job):
    config_name = "local"  # dask-jobqueue's defaults for a system that reads no directives
    cancel_command = "warpline kill"
    job_id_regexp = r"(?P<job_id>application_\d+_\d+)"

    def __init__(self, *args: Any, options: str = "", **kwargs: Any) -> None:
        """`options` are more of those of `warpline run`, such as "--queue dev --gpus 1"."""
        super().__init__(*args, shebang="#!/bin/sh", **kwargs)
        megabytes = math.ceil(self.worker_memory / 2**20)
        self.job_header = ""
        self.submit_command = (
            f"warpline run --detach --name {shlex.quote(self.job_name)} "
            f"--vcores {self.worker_cores} --memory {megabytes} {options} --script"
        )


class WarplineCluster(JobQueueCluster):
    job_cls = WarplineJob


if __name__ == "__main__":
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        WarplineCluster(cores=1, memory="1GiB", scheduler_options=local) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=3)
        print(sum(client.gather(client.map(lambda number: number**2, range(100)))))

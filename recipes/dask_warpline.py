"""Dask workers as Warpline jobs."""

import math
import shlex

from dask_jobqueue.core import Job, JobQueueCluster
from distributed import Client


class WarplineJob(Job):
    config_name = "local"  # dask-jobqueue's defaults for a system that reads no directives
    cancel_command = "warpline kill"  # type: ignore[assignment]
    job_id_regexp = r"(?P<job_id>application_\d+_\d+)"

    def __init__(self, *args: object, options: str = "", **kwargs: object) -> None:
        """`options` are more of those of `warpline run`, such as "--queue dev --gpus 1"."""
        kwargs.setdefault("shebang", "#!/bin/sh")
        super().__init__(*args, **kwargs)
        megabytes = math.ceil((self.worker_memory or 0) / 2**20)
        self.job_header = ""
        size = f"--vcores {self.worker_cores} --memory {megabytes}"
        command = f"warpline run --detach --name {shlex.quote(self.job_name)} {size} {options}"
        self.submit_command = f"{command} --script"  # type: ignore[assignment]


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

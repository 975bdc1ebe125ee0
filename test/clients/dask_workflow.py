"""dask-jobqueue: workers on MIG slices of both hosts sum squares, and are scaled away.

The argument says whose commands it uses: LSF's, Slurm's or Torque's.
"""

import glob
import json
import os
import sys

import dask
from dask_jobqueue import LSFCluster, PBSCluster, SLURMCluster
from distributed import Client

from checks import PATIENCE, eventually, expect, jobs, output_of

# Each host's GPU holds two 3g slices, so this many workers need both hosts.
WORKERS = 4

# Each kind of cluster, its way of asking for a slice, and 1 GB as it passes that on. qsub gets the slice from its queue.
KINDS = {
    "dask": (LSFCluster, {"job_extra_directives": ['-gpu "num=1:mig=3/3"']}, "1000 M"),
    "dask-slurm": (SLURMCluster, {"job_extra_directives": ["--gres=gpu:3g.40gb:1"], "log_directory": "logs"}, "954 M"),
    "dask-pbs": (PBSCluster, {"queue": "cuda", "log_directory": "logs"}, "954 M"),
}
CLUSTER, SETTINGS, MEMORY = KINDS[sys.argv[1]]


def slices():
    """Returns the host and size of each MIG device, by UUID, from the simulated hardware."""
    found = json.loads(output_of("basalt", "sim", "show", "--dir", os.environ["CLUSTER"], "--json"))
    return {item["uuid"]: (item["host"], item["gi"]) for item in found}


def placement():
    return os.environ["LSB_JOBID"], os.environ["CUDA_VISIBLE_DEVICES"]


def sum_of_squares(start, stop):
    return sum(n * n for n in range(start, stop))


def states():
    return sorted(state for (state,) in jobs("stat"))


def check_workers(client):
    device_of, hardware = dict(client.run(placement).values()), slices()
    expect("each worker has a MIG device of its own", sorted(device_of.values()), sorted(hardware))
    expect("they are 3g slices of both hosts", sorted(hardware.values()), [("host1", 3)] * 2 + [("host2", 3)] * 2)
    expect(
        "each device is on its job's host",
        {job: hardware[device][0] for job, device in device_of.items()},
        dict(jobs("jobid first_host")),
    )
    expect("the limits arrive in the unit of lsf.conf", set(jobs("memlimit runtimelimit")), {(MEMORY, "30.0")})


def check_results(client):
    n, step = 1_000_000, 25_000
    total = dask.delayed(sum)([dask.delayed(sum_of_squares)(i, i + step) for i in range(0, n, step)])
    expect("the sum of squares", total.compute(), (n - 1) * n * (2 * n - 1) // 6)
    expect("a failing task fails", type(client.submit(divmod, 1, 0).exception()), ZeroDivisionError)


def prepare():
    if CLUSTER is LSFCluster:
        return
    os.environ["PATH"] = os.environ["LSF_BINDIR"] + "/compat:" + os.environ["PATH"]
    (queues,) = glob.glob(os.environ["LSF_ENVDIR"] + "/lsbatch/*/configdir/lsb.queues")
    with open(queues, "a") as file:
        file.write("Begin Queue\nQUEUE_NAME = cuda\nGPU_REQ = num=1:mig=3/3\nEnd Queue\n")
    output_of("badmin", "reconfig")


def main():
    prepare()
    with CLUSTER(
        cores=1,
        memory="1GB",
        interface="lo",
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        **SETTINGS,
    ) as cluster, Client(cluster) as client:
        cluster.scale(jobs=WORKERS)
        client.wait_for_workers(WORKERS, timeout=PATIENCE)
        check_workers(client)
        check_results(client)

        cluster.scale(jobs=WORKERS + 1)
        eventually("one worker more waits for a slice", states, ["PEND"] + ["RUN"] * WORKERS)
        cluster.scale(jobs=WORKERS)
        eventually("scaling down kills the one that waits", states, ["EXIT"] + ["RUN"] * WORKERS)
    eventually("closing ends every job", lambda: set(states()) - {"DONE", "EXIT"}, set())
    eventually("the slices are gone", slices, {})


if __name__ == "__main__":
    main()

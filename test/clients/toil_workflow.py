"""Toil: a scatter and gather, a failing job, a retry with more memory, and a job that is killed."""

import math
import os
import pathlib
import time

from toil.common import Toil
from toil.exceptions import FailedJobsException
from toil.job import Job

from checks import eventually, expect, jobs

MB = 1000 * 1000


def scatter(job, stop, step):
    parts = [job.addChildFn(product, start, start + step).rv() for start in range(1, stop, step)]
    return job.addFollowOnFn(gather, parts).rv()


def product(start, stop):
    return math.prod(range(start, stop)), os.environ["LSB_JOBID"]


def gather(parts):
    return math.prod(value for value, _ in parts), {job for _, job in parts}


def crash():
    os._exit(7)


def hold_memory(job, size):
    """Stays over a limit that is too low until the cluster acts."""
    held = b"x" * size
    if job.memory < size:
        time.sleep(600)
    return len(held)


def hang(started):
    pathlib.Path(started).touch()
    time.sleep(600)


def crash_after(started):
    while not os.path.exists(started):
        time.sleep(0.1)
    crash()


def run(name, root, *flags):
    """Returns a workflow's result, or FailedJobsException, and the IDs of its jobs."""
    # By default Toil polls once a minute, and asks for 2 GiB of memory and of disk for a job.
    options = Job.Runner.getDefaultArgumentParser().parse_args(
        [name, "--batchSystem=lsf", "--statePollingWait=1", "--defaultMemory=400M", "--defaultDisk=10M"]
        + ["--publishWorkflowMetrics=no", *flags]
    )
    earlier = len(jobs("jobid"))
    try:
        with Toil(options) as toil:
            result = toil.start(root)
    except FailedJobsException:
        result = FailedJobsException
    return result, [job for (job,) in jobs("jobid")[earlier:]]


def endings(ids):
    return [(state, reason.partition(":")[0]) for state, reason in jobs("stat exit_reason", *ids)]


def main():
    (value, workers), ids = run("factorial", Job.wrapJobFn(scatter, 60, 20))
    expect("60 factorial", value, math.factorial(60))
    expect("each part was a job of its own", len(workers & set(ids)), 3)
    expect("every job is done", set(endings(ids)), {("DONE", "")})

    result, ids = run("crash", Job.wrapFn(crash), "--retryCount=1")
    expect("a failing job fails the workflow", result, FailedJobsException)
    expect("it was tried twice", jobs("stat exit_code", *ids), [("EXIT", "7")] * 2)

    result, ids = run("memory", Job.wrapJobFn(hold_memory, 450 * MB), "--retryCount=1", "--doubleMem=true")
    expect("a job over its memory succeeds with twice as much", result, 450 * MB)
    expect("the limit ended its first try", endings(ids), [("EXIT", "TERM_MEMLIMIT"), ("DONE", "")])

    root, started = Job(), os.path.abspath("started")
    root.addChildFn(hang, started)
    root.addChildFn(crash_after, started)
    result, ids = run("stop", root, "--retryCount=0", "--stopOnFirstFailure=true")
    expect("the first failure stops the workflow", result, FailedJobsException)
    eventually(
        "Toil kills the job that still runs",
        lambda: sorted(endings(ids)),
        [("DONE", ""), ("EXIT", ""), ("EXIT", "TERM_OWNER")],
    )


if __name__ == "__main__":
    main()

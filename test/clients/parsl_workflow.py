"""Parsl: Python and shell apps run in a block that LSFProvider submits, polls and cancels."""

import os
import pathlib

import parsl
from parsl.app.errors import BashExitFailure
from parsl.executors import HighThroughputExecutor
from parsl.jobs.states import JobState
from parsl.providers import LSFProvider

from checks import eventually, expect, jobs


@parsl.python_app
def count_primes(start, stop):
    import math

    return sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in range(max(start, 2), stop))


@parsl.python_app
def add(inputs=()):
    return sum(inputs)


@parsl.bash_app
def shell(line, stdout=None):
    return line


def check_apps():
    counts = [count_primes(start, start + 10_000) for start in range(0, 100_000, 10_000)]
    expect("the primes below 100,000", add(inputs=counts).result(), 9592)

    where = pathlib.Path("where").absolute()
    shell('echo "$LSB_JOBID"', stdout=os.fspath(where)).result()
    expect(
        "apps run in one job, which has a whole host",
        jobs("jobid stat nalloc_slot nexec_host"),
        [(where.read_text().strip(), "RUN", "4", "1")],
    )
    failure = shell("exit 3").exception()
    expect("a failing app fails", (type(failure), failure.exitcode), (BashExitFailure, 3))


def check_polling(script_dir):
    """Parsl polls once a minute, so this asks a provider directly."""
    provider = LSFProvider()
    provider.script_dir = script_dir
    ids = [provider.submit(command, 1) for command in ("true", "false", "sleep 600", "sleep 600", "sleep 600")]
    eventually(
        "the provider sees blocks complete, fail, run and wait",
        lambda: [status.state for status in provider.status(ids)],
        [JobState.COMPLETED, JobState.FAILED, JobState.RUNNING, JobState.RUNNING, JobState.PENDING],
    )
    expect("it cancels running and waiting blocks at once", provider.cancel(ids[2:]), [True] * 3)
    eventually("they end", lambda: jobs("stat", *ids[2:]), [("EXIT",)] * 3)


def main():
    executor = HighThroughputExecutor(provider=LSFProvider(), address="127.0.0.1", max_workers_per_node=2)
    with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
        check_apps()
    eventually("the block is killed at the end", lambda: jobs("exit_reason"), [("TERM_OWNER: job killed by owner",)])
    check_polling(os.getcwd())


if __name__ == "__main__":
    main()

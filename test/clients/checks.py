"""What the Python workflows use to compare a tool's view with the cluster's own."""

import json
import subprocess
import time

# Seconds to wait for a condition. Only a failing check uses them up.
PATIENCE = 180


def output_of(*words):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def jobs(fields, *selection):
    """Returns those fields of each job, finished or not, in the order of submission."""
    listing = json.loads(output_of("bjobs", "-a", "-json", "-o", "jobid " + fields, *selection))
    records = sorted(listing["RECORDS"], key=lambda record: int(record["JOBID"]))
    return [tuple(record[field.upper()] for field in fields.split()) for record in records]


def expect(what, got, want):
    if got != want:
        raise AssertionError(f"{what}: got {got!r}, want {want!r}")
    print("ok:", what, flush=True)


def eventually(what, observe, want):
    deadline = time.monotonic() + PATIENCE
    while (got := observe()) != want and time.monotonic() < deadline:
        time.sleep(0.1)
    expect(what, got, want)

"""Puts models to one vendor's compiler: serve.py FOLDER MODULE.FUNCTION [PRELOAD]

Standard input is a socket. Each line on it names a folder with a job.json. A forked child compiles that model and
leaves verdict.json, log.txt and outputs-N.npz there; then a line goes back that says how the child ended. So the
toolkit is imported once, and neither its crashes nor its state reach the next model.
"""

from __future__ import annotations

import ctypes
import importlib
import os
import signal
import socket
import sys
import time
import timeit
from typing import NoReturn

import numpy as np
from job import FallbackError, Job, Runner, UnavailableError, Worker, conclude

PR_SET_PDEATHSIG = 1
# A simulator can take minutes for one input.
SECONDS_FOR_MORE_INPUTS = 30
TIMED_RUNS = 20


def save_results(run: Runner, job: Job) -> None:
    deadline = time.monotonic() + SECONDS_FOR_MORE_INPUTS
    for number, inputs in enumerate(job.inputs()):
        if number == 0 or time.monotonic() < deadline:
            np.savez("outputs.npz", *run(inputs))
            os.replace("outputs.npz", f"outputs-{number}.npz")


def report_time(run: Runner, job: Job) -> None:
    inputs = job.inputs()[0]
    job.report(microseconds=round(1e6 * min(timeit.repeat(lambda: run(inputs), number=1, repeat=TIMED_RUNS)), 1))


def compile_and_run(worker: Worker, job: Job) -> None:
    try:
        run = worker(job)
        if run is not None and job.input_sets > 0:
            (report_time if job.measures else save_results)(run, job)
        conclude("accepted")
    except Exception as error:
        if os.path.exists("verdict.json"):
            print(f"The model compiles, but cannot be run here: {error}")
        elif isinstance(error, (UnavailableError, ImportError)):
            conclude("unavailable", str(error))
        else:
            conclude("fallback" if isinstance(error, FallbackError) else "refused", str(error) or type(error).__name__)


def work_in(folder: str, worker: Worker) -> NoReturn:
    try:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        os.chdir(folder)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        log = os.open("log.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        for stream in (1, 2):
            os.dup2(log, stream)
        compile_and_run(worker, Job.read())
        sys.stdout.flush()
    finally:
        # Some toolkits hang in their destructors.
        os._exit(0)


def describe(status: int) -> str:
    if os.WIFSIGNALED(status):
        return f"signal {os.WTERMSIG(status)} ({signal.strsignal(os.WTERMSIG(status))})"
    return f"exit code {os.WEXITSTATUS(status)}"


def serve(folder: str, worker_name: str, preload: str = "") -> None:
    sys.path.insert(1, folder)
    module, function = worker_name.rsplit(".", 1)
    worker = getattr(importlib.import_module(module), function)
    # numpy would import the first two for its archives, once for every model.
    for name in filter(None, ["zipfile", "encodings.cp437", preload]):
        importlib.import_module(name)
    channel = socket.socket(fileno=0)
    channel.sendall(b"ready\n")
    for line in channel.makefile("rb"):
        sys.stdout.flush()
        child = os.fork()
        if child == 0:
            work_in(os.fsdecode(line.rstrip(b"\n")), worker)
        channel.sendall(describe(os.waitpid(child, 0)[1]).encode() + b"\n")


if __name__ == "__main__":
    serve(*sys.argv[1:])

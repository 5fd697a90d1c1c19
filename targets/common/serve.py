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
from typing import NoReturn

import numpy as np
from job import FallbackError, Job, UnavailableError, Worker, conclude

PR_SET_PDEATHSIG = 1


def compile_and_run(worker: Worker, job: Job) -> None:
    try:
        run = worker(job)
        if run is not None:
            for number, inputs in enumerate(job.inputs()):
                np.savez(f"outputs-{number}.npz", *run(inputs))
        conclude("accepted")
    except (UnavailableError, ImportError) as error:
        conclude("unavailable", str(error))
    except FallbackError as error:
        conclude("fallback", str(error))
    except Exception as error:
        conclude("refused", str(error) or type(error).__name__)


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
    if preload:
        importlib.import_module(preload)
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

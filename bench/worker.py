"""Measure one workload on whatever `torch` is in this process, and print the reading as JSON.

worker.py                                the workloads and their groups
worker.py NAME MODE SECONDS [THREADS]    THREADS is default, one or best
"""

import dataclasses
import json
import sys

import calls
import formulas
import loops
import others
import recurrence
import steps
import torch
from parts import Training, Workload
from stopwatch import Program, Reading, seconds_per_call, take_reading

import kernels

GROUPS = {group.__name__: group.WORKLOADS for group in (calls, kernels, steps, loops, formulas, recurrence, others)}


def prepare(workload: Workload, mode: str) -> Program:
    """Mode `loss` compiles the objective alone; `step` takes in backward and the optimizer too."""
    built = workload()
    if isinstance(built, Training):
        if mode == "loss":
            return dataclasses.replace(built, objective=torch.compile(built.objective)).program()
        built = built.program()
    return built if mode == "eager" else torch.compile(built)


def measure(name: str, mode: str, budget: str, threads: str = "default") -> Reading:
    (workload,) = (member for group in GROUPS.values() for member in group if member.__name__ == name)
    if threads == "one":
        torch.set_num_threads(1)
    settle = 0 if mode == "eager" else 3  # for a build in the background
    reading = take_reading(prepare(workload, mode), float(budget), settle) | {"threads": torch.get_num_threads()}
    if threads == "best" and reading["threads"] > 1:
        torch.set_num_threads(1)
        program = prepare(workload, mode)  # afresh, as long training can slow a step with subnormal numbers
        program()
        if (alone := seconds_per_call(program, float(budget))) < reading["seconds"]:
            reading.update(seconds=alone, threads=1)
    return reading


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(*sys.argv[1:]) | {"version": str(torch.__version__)}))
    else:
        print(json.dumps({member.__name__: group for group, members in GROUPS.items() for member in members}))

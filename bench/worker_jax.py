"""Measure one workload's twin in JAX. `worker_jax.py NAME SECONDS` prints the reading as JSON."""

import json
import sys

import jax
import loops_jax
import recurrence_jax
import steps_jax
from stopwatch import take_reading

if __name__ == "__main__":
    twins = [*steps_jax.WORKLOADS, *loops_jax.WORKLOADS, *recurrence_jax.WORKLOADS]
    (workload,) = (twin for twin in twins if twin.__name__ == sys.argv[1])
    print(json.dumps(take_reading(workload(), float(sys.argv[2])) | {"version": jax.__version__}))

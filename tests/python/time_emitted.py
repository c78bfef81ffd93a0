"""Prints the CPU time of an emitted training step, beside that of static=True on one thread. It is not a test."""

import os
import tempfile
import time
from pathlib import Path

from command import execute, raw, rushlight, save
from test_emit import gpt, pinn, policy

import rushlight as torch

ROUNDS = 7
TIMER = """
#define main serve_stdin
#include "model.c"
#undef main
#include <stdlib.h>
#include <time.h>
int main(int argc, char **argv) {
    static char workspace[MODEL_WORKSPACE_BYTES];
    void *arrays[N_ARRAYS];
    for (int i = 0; i < N_ARRAYS; i++) arrays[i] = calloc(array_arguments[i].most_elements, 8);
    serve(arrays, workspace);
    clock_t start = clock();
    for (int i = atoi(argv[1]); i > 0; i--) call_once(NULL, arrays, workspace);
    fprintf(stderr, "%f", (double)(clock() - start) / CLOCKS_PER_SEC);
}
"""


def compare(folder, model, batch, steps):
    save(folder, model, *batch)
    rushlight(folder, "emit-c", "model.pt2", "-o", "model", "--train", "adam", "--main")
    (folder / "timer.c").write_text(TIMER)
    execute(folder, os.environ.get("CC", "cc"), "-O2", "-march=native", "timer.c", "-o", "timer", "-lm")
    optimizer = torch.optim.Adam(model.parameters())

    @torch.compile(static=True)
    def step():
        optimizer.zero_grad()
        loss = model(*batch)
        loss.backward()
        optimizer.step()
        return loss.detach()

    def static():
        start = time.process_time()
        for _ in range(steps):
            step()
        return time.process_time() - start

    def emitted():
        return float(execute(folder, "./timer", steps, input=raw(batch)).stderr)

    rounds = [(static(), emitted()) for _ in range(ROUNDS)]
    return [1e6 * min(times) / steps for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    os.environ["RUSHLIGHT_JIT"] = "sync"
    torch.set_num_threads(1)
    for name, (model, new_batch), steps in [("MLP", policy(), 1000), ("PINN", pinn(), 30), ("GPT", gpt(128, 4, 12), 4)]:
        with tempfile.TemporaryDirectory() as folder:
            static, emitted = compare(Path(folder), model, new_batch(), steps)
        print(f"{name}: static {static:.0f} us, emitted {emitted:.0f} us, {static / emitted:.2f}x", flush=True)

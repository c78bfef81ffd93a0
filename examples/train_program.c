// Train a saved Program through the library. Its output must be the loss.
//
//     train_program MODEL.program BATCH.safetensors STEPS TRAINED.program
//
// The batch has a tensor for each of the Program's inputs, under its name.
#include <rushlight.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_INPUTS = 16 };

static rush_tensor *step(rush_program *program, rush_optim *optim, rush_list inputs) {
    rush_tensor *loss = rush_at(rush_run_program(program, inputs), 0);
    rush_zero_grad(optim);
    rush_backward(loss);
    rush_step(optim);
    return loss;
}

int main(int argc, char **argv) {
    char *end = NULL;
    long steps = argc == 5 ? strtol(argv[3], &end, 10) : 0;
    if (steps <= 0 || *end) {
        fputs("usage: train_program MODEL.program BATCH.safetensors STEPS TRAINED.program\n", stderr);
        return 2;
    }
    rush_scope scope = rush_enter();
    rush_program *program = rush_load_program(argv[1]);
    rush_archive *batch = rush_load_safetensors(argv[2]);
    rush_optim *optim = rush_adam(rush_program_parameters(program), rush_adam_defaults());

    // A model that differentiates with respect to an input needs it to require grad, as its example did.
    rush_tensor *inputs[MOST_INPUTS];
    int count = 0;
    for (const char *name; count < MOST_INPUTS && (name = rush_program_input_name(program, count)); count++) {
        bool requires_grad = rush_requires_grad(rush_program_example(program, count));
        inputs[count] = rush_set_requires_grad(rush_archive_get(batch, name), requires_grad);
    }

    for (long i = 0; i < steps && !rush_failed(); i++) {
        rush_scope inner = rush_enter();
        double loss = rush_item(step(program, optim, (rush_list){inputs, count}));
        if (rush_leave(inner)) printf("step %ld: loss %.6f\n", i, loss);
    }
    rush_save_program(program, argv[4]);

    rush_optim_free(optim);
    rush_archive_free(batch);
    rush_program_free(program);
    if (rush_leave(scope)) return 0;
    fprintf(stderr, "train_program: %s\n", rush_take_error().message);
    return 1;
}

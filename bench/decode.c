// Times a decoder that examples/export_decoder.py has saved, for decoding.py; and how fast this machine reads memory.
//
//     decode MODEL.program THREADS ROUNDS     the best seconds for a prompt of 128 tokens, and for 64 more, one by one
//     decode - THREADS ROUNDS                 the best bytes a second
#include <rushlight.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PROMPT = 128, NEW_TOKENS = 64, MEMORY = 512 << 20 };

// CPU time where that is the same, since other programs disturb it less.
static double now(void) {
    if (rush_num_threads() == 1) return (double)clock() / CLOCKS_PER_SEC;
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

// The ids are fixed, so that every format does the same work whatever its rounding.
static void feed(rush_program *decoder, int64_t count, int64_t position) {
    const rush_scope scope = rush_enter();
    int64_t ids[PROMPT];
    for (int64_t i = 0; i < count; i++) ids[i] = 1000 + position + i;
    rush_tensor *tokens = rush_from_data(ids, RUSH_INTS(1, count), RUSH_INT64);
    rush_infer(decoder, RUSH_LIST(tokens, rush_from_data(&position, (rush_ints){0}, RUSH_INT64)));
    rush_leave(scope);
}

static void time_decoder(const char *path, int rounds) {
    rush_program *decoder = rush_load_program(path);
    double prompt = INFINITY, rest = INFINITY;
    for (int round = 0; round < rounds; round++) {
        const double start = now();
        feed(decoder, PROMPT, 0);
        const double middle = now();
        for (int i = 0; i < NEW_TOKENS; i++) feed(decoder, 1, PROMPT + i);
        prompt = fmin(prompt, middle - start);
        rest = fmin(rest, now() - middle);
    }
    rush_program_free(decoder);
    if (!rush_failed()) printf("%g %g\n", prompt, rest);
}

// A core gets more from several streams than from one, so this takes the better of a sum and a product with a vector.
static void time_memory(int rounds) {
    enum { WIDTH = 1024 };
    rush_tensor *matrix = rush_ones(RUSH_INTS(MEMORY / sizeof(float) / WIDTH, WIDTH));
    rush_tensor *vector = rush_ones(RUSH_INTS(1, WIDTH));
    double best = INFINITY;
    for (int round = 0; round < 4 * rounds; round++) {
        const double start = now();
        if (round % 2) rush_sum(matrix);
        else rush_linear(vector, matrix, NULL);
        best = fmin(best, now() - start);
    }
    if (!rush_failed()) printf("%g\n", MEMORY / best);
}

int main(int argc, char **argv) {
    if (argc != 4 || atoi(argv[2]) < 1 || atoi(argv[3]) < 1) {
        fputs("usage: decode MODEL.program|- THREADS ROUNDS\n", stderr);
        return 2;
    }
    const rush_scope scope = rush_enter();
    rush_set_num_threads(atoi(argv[2]));
    if (strcmp(argv[1], "-")) time_decoder(argv[1], atoi(argv[3]));
    else time_memory(atoi(argv[3]));
    if (rush_leave(scope)) return 0;
    fprintf(stderr, "decode: %s\n", rush_take_error().message);
    return 1;
}

// Generate text from an exported decoder, as token ids. export_decoder.py makes one.
//
//     generate MODEL.program [--tokens 64] [--top-k 1] [--temperature 1] [--seed 0] [--stop ID] ID...
//
// The Program takes ids [1, n] and the position of the first, and gives the next token's logits. Its key-value cache is
// among its buffers, so it lasts from call to call. With --top-k 1 the choice is greedy.
#include <inttypes.h>
#include <rushlight.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct {
    int64_t tokens, top_k, seed, stop, *prompt, length;
    double temperature;
} request;

static rush_tensor *next_logits(rush_program *decoder, const int64_t *ids, int64_t count, int64_t position) {
    rush_tensor *tokens = rush_from_data(ids, RUSH_INTS(1, count), RUSH_INT64);
    rush_tensor *start = rush_from_data(&position, (rush_ints){0}, RUSH_INT64);
    return rush_flatten(rush_at(rush_infer(decoder, RUSH_LIST(tokens, start)), 0));
}

static int64_t choose(rush_tensor *logits, const request *r) {
    if (r->top_k == 1) return rush_item_int(rush_argmax(logits));
    const rush_list best = rush_topk(logits, r->top_k);  // their logits, and their ids
    rush_tensor *chances = rush_softmax(rush_div(rush_at(best, 0), rush_number(r->temperature)), 0);
    return rush_item_int(rush_take(rush_at(best, 1), rush_multinomial(chances, 1)));
}

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void generate(rush_program *decoder, const request *r) {
    const double start = now();
    double first = start;
    int64_t token = 0, made = 0;
    while (made < r->tokens && (!made || token != r->stop)) {
        const rush_scope scope = rush_enter();
        token = choose(made ? next_logits(decoder, &token, 1, r->length + made - 1)
                            : next_logits(decoder, r->prompt, r->length, 0),
                       r);
        if (!rush_leave(scope)) return;
        if (!made++) first = now();
        printf("%" PRId64 "\n", token);
        fflush(stdout);
    }
    if (made > 1)
        fprintf(stderr, "\nthe prompt took %.2f s, and then came %.1f tokens a second\n", first - start,
                (made - 1) / (now() - first));
}

static bool read_count(const char *word, int64_t *count) {
    char *end;
    *count = strtoll(word, &end, 10);
    return *word && !*end && *count >= 0;
}

static bool read_option(request *r, const char *name, const char *value) {
    char *end;
    if (!strcmp(name, "--tokens")) return read_count(value, &r->tokens);
    if (!strcmp(name, "--top-k")) return read_count(value, &r->top_k) && r->top_k;
    if (!strcmp(name, "--seed")) return read_count(value, &r->seed);
    if (!strcmp(name, "--stop")) return read_count(value, &r->stop);
    return !strcmp(name, "--temperature") && (r->temperature = strtod(value, &end)) > 0 && !*end;
}

int main(int argc, char **argv) {
    request r = {.tokens = 64, .top_k = 1, .stop = -1, .temperature = 1, .prompt = calloc(argc, sizeof(int64_t))};
    bool understood = r.prompt != NULL;
    for (int i = 2; understood && i < argc; i++) {
        if (argv[i][0] != '-') understood = read_count(argv[i], &r.prompt[r.length++]);
        else understood = ++i < argc && read_option(&r, argv[i - 1], argv[i]);
    }
    int status = 2;
    if (understood && r.length) {
        rush_manual_seed(r.seed);
        rush_program *decoder = rush_load_program(argv[1]);
        generate(decoder, &r);
        rush_program_free(decoder);
        if ((status = rush_failed())) fprintf(stderr, "generate: %s\n", rush_take_error().message);
    } else {
        fputs("usage: generate MODEL.program [--tokens N] [--top-k K] [--temperature T] [--seed N] [--stop ID] ID...\n",
              stderr);
    }
    free(r.prompt);
    return status;
}

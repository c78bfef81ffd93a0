// The command line: shows, runs or emits a saved Program. It uses only the public interface.
#include <errno.h>
#include <rushlight.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] = "usage: rushlight show FILE [--dot]\n"
                            "       rushlight run FILE --inputs IN.safetensors --outputs OUT.safetensors\n"
                            "       rushlight emit-c FILE -o PREFIX [--vjp | --train sgd|adam] [--lr X] [--main]\n"
                            "                 [--dims RANGES] [--weights inside|beside] [--seed N] [--max-turns N]\n"
                            "       rushlight --help | --version\n";

static const char help[] =
    "\nFILE is a Program that torch.export.save has written.\n\n"
    "show            Print the Program.\n"
    "  --dot         Print it as a Graphviz graph.\n\n"
    "run             Run it on the tensors that have its inputs' names, and save its outputs under theirs.\n\n"
    "emit-c          Write PREFIX.c and PREFIX.h, which need only libm: by default, the forward pass.\n"
    "  --vjp         The forward pass, and the gradients of the inputs and parameters.\n"
    "  --train NAME  A whole step of sgd or adam. The Program's output must be the loss.\n"
    "  --lr X        The learning rate; by default 0.001.\n"
    "  --main        Add a main that, until end of file, reads the inputs' raw bytes from stdin and writes the\n"
    "                outputs' to stdout.\n"
    "  --dims RANGES A Dim with a maximum becomes an argument. NAME=SIZE,NAME=LEAST:MOST[:STEP],... gives other sizes.\n"
    "  --weights HOW Keep the weights inside PREFIX.c, or beside it in PREFIX.weights; by default, beside from 1 MiB.\n"
    "  --seed N      What random ops start from, as after torch.manual_seed(N); by default 0.\n"
    "  --max-turns N The most turns of a while_loop that is differentiated; by default 32.\n\n"
    "To run a PyTorch script, use: python -m rushlight SCRIPT\n";

// ---- Arguments

enum { DOT, INPUTS, OUTPUTS, PREFIX, VJP, TRAIN, LR, MAIN, DIMS, WEIGHTS, SEED, TURNS, OPTIONS };

static const struct {
    const char *command, *name;
    bool has_value, required;
} options[OPTIONS] = {
    [DOT] = {"show", "--dot"},
    [INPUTS] = {.command = "run", .name = "--inputs", .has_value = true, .required = true},
    [OUTPUTS] = {.command = "run", .name = "--outputs", .has_value = true, .required = true},
    [PREFIX] = {.command = "emit-c", .name = "-o", .has_value = true, .required = true},
    [VJP] = {"emit-c", "--vjp"},
    [TRAIN] = {"emit-c", "--train", true},
    [LR] = {"emit-c", "--lr", true},
    [MAIN] = {"emit-c", "--main"},
    [DIMS] = {"emit-c", "--dims", true},
    [WEIGHTS] = {"emit-c", "--weights", true},
    [SEED] = {"emit-c", "--seed", true},
    [TURNS] = {"emit-c", "--max-turns", true},
};

typedef struct {
    const char *command, *file;
    const char *values[OPTIONS];  // NULL for an option that was not given
    rush_emit_options emitting;
} request;

static bool is(const char *a, const char *b) { return strcmp(a, b) == 0; }

__attribute__((format(printf, 1, 2), noreturn)) static void misused(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("rushlight: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\n%s", usage);
    exit(2);
}

// Returns the last word that it has used.
static char **read_option(request *r, char **word) {
    const int length = (int)strcspn(*word, "=");
    const char *attached = (*word)[length] ? *word + length + 1 : NULL;
    for (int i = 0; i < OPTIONS; i++) {
        const char *name = options[i].name;
        if (!is(options[i].command, r->command) || strncmp(name, *word, length) || name[length]) continue;
        if (r->values[i]) misused("%s is given twice", name);
        if (attached && !options[i].has_value) misused("%s takes no value", name);
        r->values[i] = !options[i].has_value ? "" : attached ? attached : *++word;
        if (!r->values[i]) misused("%s needs a value", name);
        return word;
    }
    misused("%s has no option %.*s", r->command, length, *word);
}

static uint64_t read_count(int option, const char *text, uint64_t least, uint64_t most) {
    char *end;
    errno = 0;
    const unsigned long long value = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno || value < least || value > most)
        misused("%s must be an integer from %llu to %llu, not '%s'", options[option].name, (unsigned long long)least,
                (unsigned long long)most, text);
    return value;
}

// It cuts the name off the text.
static rush_emit_dim read_dim(char *text) {
    char *equals = strrchr(text, '='), *end = equals;
    int64_t numbers[3];
    int count = 0;
    errno = 0;
    for (char *start; end && count < 3 && *end == (count ? ':' : '=');) {
        start = end + 1;
        numbers[count++] = strtoll(start, &end, 10);
        if (end == start) end = NULL;
    }
    if (!end || *end || errno || (count == 3 && numbers[2] < 1))
        misused("--dims takes NAME=SIZE or NAME=LEAST:MOST[:STEP], not '%s'", text);
    *equals = '\0';
    return (rush_emit_dim){
        .name = text, .least = numbers[0], .most = numbers[count > 1], .step = count > 2 ? numbers[2] : 1};
}

static void read_dims(rush_emit_options *o, char *text) {
    static rush_emit_dim dims[64];
    o->dims = dims;
    for (char *next; text; text = next) {
        if ((next = strchr(text, ','))) *next++ = '\0';
        if (o->n_dims == sizeof dims / sizeof *dims) misused("--dims takes at most %d ranges", o->n_dims);
        dims[o->n_dims++] = read_dim(text);
    }
}

static rush_emit_options read_emit_options(const char *const *values) {
    rush_emit_options o = {.kind = values[VJP] ? RUSH_EMIT_VJP : RUSH_EMIT_FORWARD, .with_main = values[MAIN] != NULL};
    if (values[VJP] && values[TRAIN]) misused("--vjp and --train can't be used together");
    if (values[LR] && !values[TRAIN]) misused("--lr needs --train");
    if (values[TRAIN]) {
        if (!is(values[TRAIN], "sgd") && !is(values[TRAIN], "adam"))
            misused("--train must be sgd or adam, not '%s'", values[TRAIN]);
        o.kind = is(values[TRAIN], "sgd") ? RUSH_EMIT_SGD : RUSH_EMIT_ADAM;
    }
    if (values[LR]) {
        char *end;
        o.lr = strtod(values[LR], &end);
        if (*end || !(o.lr > 0) || !isfinite(o.lr)) misused("--lr must be a positive number, not '%s'", values[LR]);
    }
    if (values[WEIGHTS]) {
        if (!is(values[WEIGHTS], "inside") && !is(values[WEIGHTS], "beside"))
            misused("--weights must be inside or beside, not '%s'", values[WEIGHTS]);
        o.weights = is(values[WEIGHTS], "inside") ? RUSH_WEIGHTS_INSIDE : RUSH_WEIGHTS_BESIDE;
    }
    if (values[DIMS]) read_dims(&o, (char *)values[DIMS]);
    if (values[SEED]) o.seed = read_count(SEED, values[SEED], 0, UINT64_MAX);
    if (values[TURNS]) o.most_turns = (int)read_count(TURNS, values[TURNS], 1, 4000);
    return o;
}

static request read_request(char **words) {
    request r = {*words};
    if (!r.command) misused("a command is missing");
    if (!is(r.command, "show") && !is(r.command, "run") && !is(r.command, "emit-c"))
        misused("unknown command '%s'", r.command);
    for (char **word = words + 1; *word; word++) {
        if (**word == '-') word = read_option(&r, word);
        else if (r.file) misused("%s takes one FILE, but '%s' is a second", r.command, *word);
        else r.file = *word;
    }
    if (!r.file) misused("%s needs a FILE", r.command);
    for (int i = 0; i < OPTIONS; i++) {
        if (options[i].required && is(options[i].command, r.command) && !r.values[i])
            misused("%s needs %s", r.command, options[i].name);
    }
    r.emitting = read_emit_options(r.values);
    return r;
}

// ---- Commands

static void show(const rush_program *program, bool as_graph) {
    const char *text = as_graph ? rush_program_dot(program) : rush_program_text(program);
    if (!rush_failed()) printf("%s%s", text, *text && text[strlen(text) - 1] == '\n' ? "" : "\n");
}

static rush_tensor *read_input(const rush_program *program, int position, const rush_archive *archive,
                               const char *path) {
    const char *name = rush_program_input_name(program, position), *found;
    for (int64_t i = 0; (found = rush_archive_name(archive, i)) && !is(found, name);) i++;
    if (!found) {
        char message[1000];
        snprintf(message, sizeof message, "%s has no tensor for the input '%s'", path, name);
        rush_raise(RUSH_VALUE_ERROR, message);
    }
    rush_tensor *t = rush_archive_get(archive, name), *example = rush_program_example(program, position);
    // The Program itself refuses another dtype, by the input's name.
    return rush_set_requires_grad(t, rush_requires_grad(example) && rush_dtype_of(t) == rush_dtype_of(example));
}

static void run(rush_program *program, const char *inputs_path, const char *outputs_path) {
    int count = 0;
    while (rush_program_input_name(program, count)) count++;
    rush_tensor **inputs = calloc(count + 1, sizeof *inputs);
    if (!inputs) rush_raise(RUSH_OUT_OF_MEMORY, "out of memory");
    rush_archive *in = rush_load_safetensors(inputs_path), *out = rush_archive_new();
    for (int i = 0; i < count && !rush_failed(); i++) inputs[i] = read_input(program, i, in, inputs_path);
    rush_set_grad_enabled(rush_program_differentiates(program));
    rush_list outputs = rush_run_program(program, (rush_list){inputs, count});
    for (int i = 0; i < outputs.count; i++) {
        if (outputs.items[i])
            rush_archive_put(out, rush_program_output_name(program, i), rush_detach(outputs.items[i]));
    }
    rush_save_safetensors(out, outputs_path);
    rush_archive_free(in);
    rush_archive_free(out);
    free(inputs);
}

static int finish(void) {
    if (rush_failed()) fprintf(stderr, "rushlight: %s\n", rush_take_error().message);
    else if (fflush(stdout) || ferror(stdout))
        fprintf(stderr, "rushlight: can't write to stdout: %s\n", strerror(errno));
    else return 0;
    return 1;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (is(argv[i], "--help") || is(argv[i], "-h")) printf("%s%s", usage, help);
        else if (is(argv[i], "--version")) puts("rushlight " RUSH_VERSION);
        else continue;
        return finish();
    }
    const request r = read_request(argv + (argc > 0));
    rush_scope scope = rush_enter();
    rush_program *program = rush_load_program(r.file);
    if (program && is(r.command, "show")) show(program, r.values[DOT]);
    if (program && is(r.command, "run")) run(program, r.values[INPUTS], r.values[OUTPUTS]);
    if (program && is(r.command, "emit-c")) rush_emit_c(program, r.values[PREFIX], r.emitting);
    rush_leave(scope);
    rush_program_free(program);
    return finish();
}

// Train a small character GPT on a text, evaluate it, save it and sample from it.
//
//     gpt [--steps N] [--text FILE] [--load FILE] [--save FILE]
//
// This is gpt.py in C: given the same text it draws the same numbers, and each can --load what the other saves.
// Without --text it learns this file.
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <locale.h>
#include <rushlight.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

enum { CONTEXT = 64, WIDTH = 128, HEADS = 4, LAYERS = 3, BATCH = 16, WARMUP_STEPS = 50 };
enum { SHORTEST_TEXT = 10 * (CONTEXT + 1) };  // the last tenth is held out, and must fill one context
static const double PEAK_LR = 3e-3;

__attribute__((format(printf, 1, 2))) static _Noreturn void quit(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("gpt: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    exit(1);
}

// After a failure every call does nothing, so one check covers all that came before it.
static void check(void) {
    if (rush_failed()) quit("%s", rush_take_error().message);
}

// ---- The model

typedef struct {
    rush_tensor *weight, *bias;
} layer;

typedef struct {
    layer norm1, qkv, mix, norm2, up, down;
} block;

typedef struct {
    rush_tensor *tokens, *positions;
    block blocks[LAYERS];
    layer norm, head;
    rush_archive *weights, *loaded;  // by name; `loaded` is NULL unless there is a file to start from
    rush_tensor *parameters[6 + 12 * LAYERS];
    int count;
} gpt;

static rush_tensor *new_parameter(gpt *m, const char *prefix, const char *name, const char *part, rush_tensor *t) {
    char path[64];
    snprintf(path, sizeof path, "%s%s.%s", prefix, name, part);
    if (m->loaded) rush_copy_(t, rush_view_as(rush_archive_get(m->loaded, path), t));
    rush_archive_put(m->weights, path, t);
    return m->parameters[m->count++] = rush_set_requires_grad(t, true);
}

static layer new_linear(gpt *m, const char *prefix, const char *name, int in, int out) {
    double bound = 1 / sqrt(in);
    rush_tensor *weight = rush_uniform_with_(rush_empty(RUSH_INTS(out, in)), -bound, bound, NULL);
    rush_tensor *bias = rush_uniform_with_(rush_empty(RUSH_INTS(out)), -bound, bound, NULL);
    return (layer){new_parameter(m, prefix, name, "weight", weight), new_parameter(m, prefix, name, "bias", bias)};
}

static layer new_norm(gpt *m, const char *prefix, const char *name) {
    rush_tensor *weight = rush_ones(RUSH_INTS(WIDTH)), *bias = rush_zeros(RUSH_INTS(WIDTH));
    return (layer){new_parameter(m, prefix, name, "weight", weight), new_parameter(m, prefix, name, "bias", bias)};
}

static void build(gpt *m, int vocabulary_size) {
    m->tokens = new_parameter(m, "", "tokens", "weight", rush_randn(RUSH_INTS(vocabulary_size, WIDTH)));
    m->positions = new_parameter(m, "", "positions", "weight", rush_randn(RUSH_INTS(CONTEXT, WIDTH)));
    for (block *b = m->blocks; b < m->blocks + LAYERS; b++) {
        char prefix[32];
        snprintf(prefix, sizeof prefix, "blocks.%td.", b - m->blocks);
        b->norm1 = new_norm(m, prefix, "norm1");
        b->qkv = new_linear(m, prefix, "qkv", WIDTH, 3 * WIDTH);
        b->mix = new_linear(m, prefix, "mix", WIDTH, WIDTH);
        b->norm2 = new_norm(m, prefix, "norm2");
        b->up = new_linear(m, prefix, "up", WIDTH, 4 * WIDTH);
        b->down = new_linear(m, prefix, "down", 4 * WIDTH, WIDTH);
    }
    m->norm = new_norm(m, "", "norm");
    m->head = new_linear(m, "", "head", WIDTH, vocabulary_size);
}

static rush_tensor *linear(layer l, rush_tensor *x) { return rush_linear(x, l.weight, l.bias); }
static rush_tensor *norm(layer l, rush_tensor *x) { return rush_layer_norm(x, RUSH_INTS(WIDTH), l.weight, l.bias); }

static rush_tensor *run_block(const block *b, rush_tensor *x) {  // [batch, time, width]
    rush_scope scope = rush_enter();
    rush_tensor *packed = rush_unflatten(linear(b->qkv, norm(b->norm1, x)), 2, RUSH_INTS(3, HEADS, -1));
    rush_list qkv = rush_unbind(rush_permute(packed, RUSH_INTS(2, 0, 3, 1, 4)));
    rush_tensor *q = rush_at(qkv, 0), *k = rush_at(qkv, 1),
                *v = rush_at(qkv, 2);  // [batch, heads, time, width / heads]
    rush_tensor *attended = rush_scaled_dot_product_attention_with(q, k, v, NULL, 0, /*is_causal=*/true, NAN, false);
    x = rush_add(x, linear(b->mix, rush_flatten_with(rush_transpose(attended, 1, 2), 2, -1)));
    return rush_leave_with(scope, rush_add(x, linear(b->down, rush_gelu(linear(b->up, norm(b->norm2, x))))));
}

static rush_tensor *forward(const gpt *m, rush_tensor *ids) {  // [batch, time] -> [batch, time, vocabulary]
    rush_tensor *x = rush_add(rush_embedding(ids, m->tokens), rush_narrow(m->positions, 0, 0, rush_size(ids, 1)));
    for (int i = 0; i < LAYERS; i++) x = run_block(&m->blocks[i], x);
    return linear(m->head, norm(m->norm, x));
}

// ---- Using it

// The loss of predicting each next character, in the windows of the text that begin at `starts`.
static rush_tensor *loss_at(const gpt *m, rush_tensor *ids, rush_tensor *starts) {
    rush_tensor *windows = rush_take(ids, rush_add(rush_unsqueeze(starts, 1), rush_arange(rush_integer(CONTEXT + 1))));
    rush_tensor *logits = forward(m, rush_slice(windows, 1, 0, -1));
    return rush_cross_entropy(rush_flatten_with(logits, 0, 1), rush_flatten(rush_slice(windows, 1, 1, RUSH_NONE)));
}

static double learning_rate(long step, long steps) {
    return PEAK_LR * fmin((double)step / WARMUP_STEPS, 1) * (0.55 + 0.45 * cos(acos(-1) * step / steps));
}

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

// A terminal gets one line that is redrawn; a log gets twenty lines.
static void show_progress(long step, long steps, double loss, double seconds) {
    bool live = isatty(STDOUT_FILENO);
    if (!live && step > 1 && step * 20 / steps == (step - 1) * 20 / steps) return;
    printf("[%-30.*s] step %ld/%ld  loss %.4f  %.0f tokens/s %c", (int)(30 * step / steps),
           "##############################", step, steps, loss, step * BATCH * CONTEXT / seconds,
           live && step < steps ? '\r' : '\n');
    fflush(stdout);
}

static void train(gpt *m, rush_tensor *ids, long steps) {
    rush_optim *optimizer = rush_adam((rush_list){m->parameters, m->count}, rush_adamw_defaults());
    double began = now();
    for (long step = 1; step <= steps; step++) {
        rush_scope scope = rush_enter();
        rush_set_lr(optimizer, learning_rate(step, steps));
        rush_tensor *loss = loss_at(m, ids, rush_randint(rush_numel(ids) - CONTEXT, RUSH_INTS(BATCH)));
        rush_zero_grad(optimizer);
        rush_backward(loss);
        rush_step(optimizer);
        check();
        show_progress(step, steps, rush_item(loss), now() - began);
        rush_leave(scope);
    }
    rush_optim_free(optimizer);
}

// The loss on up to 256 windows, evenly spread.
static double evaluate(const gpt *m, rush_tensor *ids) {
    int64_t room = rush_numel(ids) - CONTEXT, stride = room / 256 + 1 > CONTEXT ? room / 256 + 1 : CONTEXT;
    return rush_item(loss_at(m, ids, rush_arange_with(rush_integer(room), rush_integer(stride), RUSH_AUTO)));
}

static rush_tensor *sample(const gpt *m, rush_tensor *ids, int count) {
    while (count--) {
        rush_scope scope = rush_enter();
        rush_tensor *recent = rush_index(ids, RUSH_KEY(RUSH_NEW_AXIS, RUSH_SLICE(-CONTEXT, RUSH_NONE, 1)));
        rush_tensor *logits = rush_index(forward(m, recent), RUSH_KEY(RUSH_AT(0), RUSH_AT(-1)));
        rush_tensor *next = rush_multinomial(rush_softmax(rush_div(logits, rush_number(0.7)), 0), 1);
        ids = rush_leave_with(scope, rush_cat(RUSH_LIST(ids, next)));
    }
    return ids;
}

// ---- Text

static void *allocate(size_t count, size_t size) {
    void *block = calloc(count, size);
    if (!block) quit("out of memory");
    return block;
}

// Without any byte order mark, and with every line ending as \n.
static wchar_t *read_text(const char *path) {
    FILE *file = fopen(path, "rb");
    size_t size = 0, length = 0, room = 1 << 16;
    char *bytes = allocate(room + 1, 1);
    while (file && (size += fread(bytes + size, 1, room - size, file)) == room) {
        if (!(bytes = realloc(bytes, (room *= 2) + 1))) quit("out of memory");
    }
    bytes[size] = '\0';
    if (!file || ferror(file)) quit("can't read %s: %s", path, strerror(errno));
    wchar_t *text = allocate(size + 2, sizeof *text);
    if (strlen(bytes) < size || mbstowcs(text, bytes, size + 1) == (size_t)-1)
        quit("%s is not text, or is not UTF-8", path);
    for (const wchar_t *c = text + (*text == 0xfeff); *c; c++) {
        if (c[0] != '\r' || c[1] != '\n') text[length++] = *c == '\r' ? '\n' : *c;
    }
    text[length] = 0;
    if (length < SHORTEST_TEXT)
        quit("%s is too short: it has %zu characters, and needs %d", path, length, SHORTEST_TEXT);
    free(bytes);
    fclose(file);
    return text;
}

static int compare_characters(const void *a, const void *b) { return *(const wchar_t *)a - *(const wchar_t *)b; }

// The characters that the loaded weights know or, without those, the text's; sorted.
static wchar_t *vocabulary_for(const wchar_t *text, const rush_archive *loaded) {
    const char *saved = rush_archive_metadata(loaded, "vocabulary"),
               *version = rush_archive_metadata(loaded, "version");
    if (loaded && !(saved && version && strcmp(version, "1") == 0)) quit("that file is not this model's weights");
    size_t length = saved ? strlen(saved) : wcslen(text), kinds = 0;
    wchar_t *vocabulary = allocate(length + 1, sizeof *vocabulary);
    if (saved) length = mbstowcs(vocabulary, saved, length);
    else qsort(wcscpy(vocabulary, text), length, sizeof *vocabulary, compare_characters);
    for (size_t i = 0; i < length; i++) {
        if (vocabulary[i] != vocabulary[i + 1]) vocabulary[kinds++] = vocabulary[i];
    }
    vocabulary[kinds] = 0;
    return vocabulary;
}

static rush_tensor *encode(const wchar_t *text, const wchar_t *vocabulary) {
    rush_tensor *ids = rush_zeros_with(RUSH_INTS(wcslen(text)), RUSH_INT64);
    check();
    for (int64_t *id = rush_data(ids); *text; text++) {
        const wchar_t *found = wcschr(vocabulary, *text);
        if (!found) quit("the text has a character that the weights do not know: '%lc'", (wint_t)*text);
        *id++ = found - vocabulary;
    }
    return ids;
}

static void save(gpt *m, const wchar_t *vocabulary, const char *path) {
    size_t size = wcstombs(NULL, vocabulary, 0) + 1;
    char *characters = allocate(size, 1);
    wcstombs(characters, vocabulary, size);
    rush_archive_put_metadata(m->weights, "version", "1");
    rush_archive_put_metadata(m->weights, "vocabulary", characters);
    rush_save_safetensors(m->weights, path);
    free(characters);
}

// ---- The program

typedef struct {
    long steps;
    const char *text, *load, *save;
} options;

static options parse_options(char **argv) {
    options o = {1500, __FILE__, NULL, "gpt.safetensors"};
    for (char *end; *argv; argv += 2) {
        if (argv[1] && strcmp(*argv, "--text") == 0) o.text = argv[1];
        else if (argv[1] && strcmp(*argv, "--load") == 0) o.load = argv[1];
        else if (argv[1] && strcmp(*argv, "--save") == 0) o.save = argv[1];
        else if (!argv[1] || strcmp(*argv, "--steps") != 0 || (o.steps = strtol(argv[1], &end, 10)) < 0 || *end)
            quit("usage: gpt [--steps N] [--text FILE] [--load FILE] [--save FILE]");
    }
    return o;
}

int main(int argc, char **argv) {
    options o = parse_options(argv + (argc > 0));
    if (!setlocale(LC_CTYPE, "C.UTF-8") && !setlocale(LC_CTYPE, "en_US.UTF-8") && !setlocale(LC_CTYPE, ".UTF-8"))
        quit("there is no UTF-8 locale");
    rush_scope scope = rush_enter();
    rush_manual_seed(0);
    gpt model = {.weights = rush_archive_new(), .loaded = o.load ? rush_load_safetensors(o.load) : NULL};
    check();
    wchar_t *text = read_text(o.text), *vocabulary = vocabulary_for(text, model.loaded);
    build(&model, (int)wcslen(vocabulary));
    rush_tensor *ids = encode(text, vocabulary);
    int64_t held_out = rush_numel(ids) / 10, parameters = 0;
    for (int i = 0; i < model.count; i++) parameters += rush_numel(model.parameters[i]);
    printf("%zu characters of %zu kinds, %lld parameters\n", wcslen(text), wcslen(vocabulary), (long long)parameters);

    train(&model, rush_slice(ids, 0, 0, -held_out), o.steps);
    rush_set_grad_enabled(false);
    double validation_loss = evaluate(&model, rush_slice(ids, 0, -held_out, RUSH_NONE));
    save(&model, vocabulary, o.save);
    rush_tensor *written = sample(&model, rush_slice(ids, 0, 0, 1), 400);
    check();
    printf("validation loss %.4f\nsaved %s\n\n", validation_loss, o.save);
    for (int64_t i = 0; i < rush_numel(written); i++)
        printf("%lc", (wint_t)vocabulary[rush_item_int(rush_select(written, 0, i))]);
    printf("\n");

    free(text), free(vocabulary);
    rush_archive_free(model.weights), rush_archive_free(model.loaded);
    return !rush_leave(scope);
}

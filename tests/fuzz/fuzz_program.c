// Parses a Program's text. What parses must print as text that parses, and is run forward and backward on tiny tensors.
#include <ctype.h>

#include "export/program.h"
#include "fuzz.h"

enum { MOST_ELEMENTS = 4096, MOST_TURNS = 20 };

static int turns;
static bool has_looped_enough(void) { return ++turns > MOST_TURNS; }

static rush_tensor *tensor_for(const rush_placeholder *slot) {
    rush_ints shape = {slot->example, slot->ndim};
    if (rush_count_elements(shape) > MOST_ELEMENTS) return NULL;
    rush_tensor *values = rush_mul(rush_rand(shape), rush_integer(2));
    return rush_set_requires_grad(rush_to(values, slot->dtype), slot->requires_grad && rush_is_inexact(slot->dtype));
}

static void run(rush_program *p) {
    int count, n_inputs = 0;
    rush_tensor **inputs = rush_new_items(p->n_inputs);
    for (rush_placeholder *slot = rush_placeholders(p, &count); inputs && count--; slot++) {
        if (slot->kind == RUSH_INPUT_PLACEHOLDER) inputs[n_inputs++] = tensor_for(slot);
        else slot->tensor = rush_keep_tensor(p, tensor_for(slot));
    }
    turns = 0, rush_host.is_interrupted = has_looped_enough;
    rush_list outputs = rush_run_program(p, (rush_list){inputs, n_inputs});
    for (int i = 0; i < outputs.count; i++) {
        if (rush_requires_grad(outputs.items[i]) && rush_numel(outputs.items[i]) <= MOST_ELEMENTS)
            rush_backward(rush_sum(outputs.items[i]));
    }
}

static void try_input(const char *text, size_t size) {
    rush_program *p = rush_parse_program(text);
    if (!p) return;
    const char *printed = rush_program_text(p);
    if (!rush_failed()) {
        rush_program *again = rush_parse_program(printed);
        if (!again) fprintf(stderr, "%s\n%s", rush_take_error().message, printed), abort();
        rush_program_free(again);
    }
    run(p);
    rush_program_free(p);
}

// ---- Few changes of bytes leave a Program that parses, so most mutations put a word in place of another of its kind.

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

#define ANY(seed, ...) ((const char *[]){__VA_ARGS__})[rand_r(seed) % RUSH_LENGTH(((const char *[]){__VA_ARGS__}))]

static const char *in_place_of(const char *word, unsigned *seed) {
    if (*word == '%') return ANY(seed, "%0", "%0", "%1", "%1", "%2", "%3", "%4", "%6", "None", "2", "0.5");
    if (*word == 'T' || *word == 'F') return ANY(seed, "True", "False");
    if (*word == '[') return ANY(seed, "[]", "[0]", "[1]", "[3]", "[2, 0]", "[3, 3]", "[1, 2, 3]", "[2, 2, 2, 2]");
    if (!strncmp(word, "float", 5)) return ANY(seed, "float16", "float64", "int64", "uint8", "bool", "complex64");
    if (*word != '-' && *word != 'N' && !isdigit((unsigned char)*word)) return NULL;
    return ANY(seed, "0", "0", "1", "1", "2", "3", "5", "17", "-1", "-2", "65", "None", "2147483648", "4294967297",
               "4611686018427387904", "9223372036854775807", "-9223372036854775807", "nan", "inf", "-1e300");
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    char *text = memcpy(calloc(size + 1, 1), data, size);
    const char *other = NULL;
    for (int attempts = size && seed % 5 ? 200 : 0; attempts-- && !other;) {
        size_t at = 1 + rand_r(&seed) % size;
        if (!strchr(" ([=", text[at - 1]) || !(other = in_place_of(text + at, &seed))) continue;
        size_t end = at + strcspn(text + at, text[at] == '[' ? "]" : " ,)]\n") + (text[at] == '[');
        size_t length = strlen(other);
        if (end > size || size - (end - at) + length > room) continue;
        memcpy(data + at, other, length), memcpy(data + at + length, text + end, size - end);
        size += length - (end - at);
    }
    free(text);
    return other ? size : LLVMFuzzerMutate(data, size, room);
}

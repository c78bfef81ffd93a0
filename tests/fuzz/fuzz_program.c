// Parses a Program's text. What parses must print as text that parses, and is run forward and backward on tiny tensors.
#include "export/program.h"
#include "fuzz.h"

enum { MOST_ELEMENTS = 4096, MOST_TURNS = 20 };

static int turns;
static bool has_looped_enough(void) { return ++turns > MOST_TURNS; }

static rush_tensor *tensor_for(const rush_program_slot *slot) {
    rush_ints shape = {slot->example, slot->ndim};
    if (rush_count_elements(shape) > MOST_ELEMENTS) return NULL;
    rush_tensor *values = rush_mul(rush_rand(shape), rush_integer(2));
    return rush_set_requires_grad(rush_to(values, slot->dtype), slot->requires_grad);
}

static void run(rush_program *p) {
    int count, n_inputs = 0;
    rush_tensor **inputs = rush_new_items(p->n_inputs);
    for (rush_program_slot *slot = rush_program_slots(p, &count); inputs && count--; slot++) {
        if (slot->kind == RUSH_INPUT_SLOT) inputs[n_inputs++] = tensor_for(slot);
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

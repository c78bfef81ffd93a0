// The header of emitted code, which is also its manual.
#include "emit/emit.h"

static const struct {
    const char *verb, *purpose;
} kinds[] = {
    [RUSH_EMIT_FORWARD] = {"forward", "Runs the model."},
    [RUSH_EMIT_VJP] = {"vjp", "Runs the model, and then its backward pass from a seed for each differentiable output."},
    [RUSH_EMIT_SGD] = {"train", "Gives the loss, and then updates the parameters by one step of SGD."},
    [RUSH_EMIT_ADAM] = {"train", "Gives the loss, and then updates the parameters by one step of Adam."},
};

const char *rush_c_verb(const rush_emitter *e) { return kinds[e->options.kind].verb; }

typedef struct {
    rush_buffer *text;
    rush_emitter *e;
    const char **parameters;  // the name of each size
} printer;

// ---- Shapes

// Whether the dimension is scale * size + offset in every case, and if so those two.
static bool follows_size(rush_emitter *e, int dim, int size, int64_t *scale, int64_t *offset) {
    int64_t first_dim = -1, first_size = 0;
    *scale = 0;
    for (int64_t number = 0; number < rush_count_cases(e); number++) {
        const int64_t value = rush_dim_in_case(e, dim, number);
        rush_choose_case(e, number);
        if (value < 0) continue;
        if (first_dim < 0) {
            first_dim = value;
            first_size = e->sizes[size].value;
        }
        const int64_t distance = e->sizes[size].value - first_size;
        if (distance && !*scale) *scale = (value - first_dim) / distance;
        if (value - first_dim != *scale * distance) return false;
    }
    return !__builtin_mul_overflow(*scale, -first_size, offset) && !__builtin_add_overflow(*offset, first_dim, offset);
}

static void print_dim(const printer *p, int dim) {
    rush_emitter *e = p->e;
    if (e->script.dims[dim] >= 0) {
        RUSH_PUT(p->text, "%" PRId64, e->script.dims[dim]);
        return;
    }
    RUSH_EACH_SIZE(size, e) {
        int64_t scale, offset;
        if (!follows_size(e, dim, (int)(size - e->sizes), &scale, &offset)) continue;
        if (scale != 1) RUSH_PUT(p->text, "%" PRId64 " * ", scale);
        RUSH_PUT(p->text, "%s", p->parameters[size - e->sizes]);
        if (offset) RUSH_PUT(p->text, " %c %" PRId64, offset < 0 ? '-' : '+', offset < 0 ? -offset : offset);
        return;
    }
    int64_t most = 0;
    for (int64_t number = 0; number < rush_count_cases(e); number++)
        most = rush_larger(most, rush_dim_in_case(e, dim, number));
    RUSH_PUT(p->text, "up to %" PRId64, most);
}

// ---- The parts

static void print_limits(const printer *p) {
    rush_emitter *e = p->e;
    const char *capitals = rush_c_capitals(e->name);
    RUSH_PUT(p->text, "// The workspace may have any alignment, and keeps nothing between calls.\n");
    RUSH_PUT(p->text, "#define %s_WORKSPACE_BYTES %" PRId64 "\n\n", capitals,
             64 + e->workspace_bytes + e->script.longest_row * (int64_t)sizeof(int64_t));
    RUSH_EACH_SIZE(size, e) {
        const char *name = rush_c_capitals(rush_c_identifier(size->name));
        RUSH_PUT(p->text, "#define %s %" PRId64 "\n", rush_c_unique(e, rush_c_format("%s_MAX", capitals), name),
                 size->most);
    }
    if (rush_has_size_arguments(e)) RUSH_PUT(p->text, "\n");
}

static void print_function(const printer *p) {
    rush_emitter *e = p->e;
    RUSH_PUT(p->text,
             "// %s\n// Arrays are row-major, and must not overlap. Returns 0, or a status that %s_message explains.\n",
             kinds[e->options.kind].purpose, e->name);
    if (e->refusal.kind)
        RUSH_PUT(p->text,
                 "// The model raises an error for some sizes or branches, where this returns %d. One is:\n//     %s\n",
                 RUSH_STATUS_REFUSED, rush_c_quoted(e->refusal.message));
    RUSH_PUT(p->text, "int %s_%s(\n", e->name, rush_c_verb(e));
    RUSH_EACH_SIZE(size, e) {
        RUSH_PUT(p->text, "    int64_t %s,  // %s: from %" PRId64 " to %" PRId64 "%s\n", p->parameters[size - e->sizes],
                 rush_c_quoted(size->name), size->least, size->most,
                 size->step > 1 ? rush_c_format(", in steps of %" PRId64, size->step) : "");
    }
    RUSH_EACH_ARGUMENT(a, e) {
        RUSH_PUT(p->text, "    %s%s *%s,  // %s: %s [", a->is_written ? "" : "const ", rush_c_type(a->dtype),
                 rush_c_unique(e, a->role, a->name), rush_c_quoted(a->name), rush_dtypes[a->dtype].name);
        for (int d = 0; d < a->ndim; d++) {
            if (d) RUSH_PUT(p->text, ", ");
            print_dim(p, a->like->first_dim + d);
        }
        RUSH_PUT(p->text, "]\n");
    }
    RUSH_PUT(p->text, "    void *workspace);\n\nconst char *%s_message(int status);\n\n", e->name);
}

static void print_shape_function(const printer *p) {
    RUSH_PUT(p->text,
             "// Gives the shape that one of those arrays, counted from 0, has for these sizes. Returns a status.\n");
    RUSH_PUT(p->text, "int %s_shape(", p->e->name);
    RUSH_EACH_SIZE(size, p->e) RUSH_PUT(p->text, "int64_t %s, ", p->parameters[size - p->e->sizes]);
    RUSH_PUT(p->text, "int array, int64_t *shape);\n\n");
}

static void print_loaders(rush_buffer *text, const rush_emitter *e) {
    RUSH_PUT(text,
             "// Reads the weights, and returns a status. With NULL it looks for %s in the working\n"
             "// directory, and then beside the source. A call that finds no weights loaded does that itself.\n"
             "int %s_load(const char *path);\n"
             "// Uses that file's bytes where they lie, at a multiple of 16, and writes any state that changes there.\n"
             "int %s_attach(void *memory, size_t bytes);\n"
             "// No call may be running during any of these three.\n"
             "void %s_unload(void);\n\n",
             rush_c_quoted(e->file_name), e->name, e->name, e->name);
}

void rush_print_header(rush_buffer *text, rush_emitter *e) {
    const printer p = {.text = text, .e = e, .parameters = rush_scratch(e->n_sizes, sizeof *p.parameters)};
    if (!p.parameters) return;
    RUSH_EACH_SIZE(size, e) p.parameters[size - e->sizes] = rush_c_unique(e, "n", size->name);
    RUSH_PUT(text,
             "// Written by Rushlight " RUSH_VERSION
             ".\n#ifndef RUSHLIGHT_EMITTED_%s_H\n#define RUSHLIGHT_EMITTED_%s_H\n\n"
             "#include <stddef.h>\n#include <stdint.h>\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n",
             e->name, e->name);
    print_limits(&p);
    print_function(&p);
    if (rush_has_size_arguments(e)) print_shape_function(&p);
    if (e->has_file) print_loaders(text, e);
    if (e->draws)
        RUSH_PUT(text,
                 "// From here on, the draws are those that follow torch.manual_seed(seed). It starts as %" PRIu64
                 ".\nvoid %s_seed(uint64_t seed);\n\n",
                 e->options.seed, e->name);
    if (rush_emits_training(e->options))
        RUSH_PUT(text, "// Each step reads it again.\nextern double %s_learning_rate;\n\n", e->name);
    rush_declare_arrays(text, e);
    RUSH_PUT(text, "#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}

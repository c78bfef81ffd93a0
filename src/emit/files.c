// rush_emit_c: the public functions of the emitted code, and its files.
#include "base/platform/files.h"
#include "emit/emit.h"
#include "kernels/nn/optimizer_rules.h"

enum { USUAL_MOST_TURNS = 32 };

// ---- The source. Each part has what the next needs; runtime/ says what its headers expect.

static void print_runtime(rush_buffer *text, const char *name) {
    rush_print_source(text, name, &(rush_source_set){{0}});
}

static void print_facts(rush_buffer *text, const rush_emitter *e) {
    int n_sizes = 0, n_inputs = 0, n_arrays = 0;
    RUSH_PUT(text, "\n// ---- The arguments\n\nstatic const size_range size_ranges[] = {\n");
    RUSH_EACH_SIZE(size, e) {
        RUSH_PUT(text, "    {%" PRId64 ", %" PRId64 ", %" PRId64 "},\n", size->least, size->most, size->step);
        n_sizes++;
    }
    RUSH_PUT(text, "    {0},\n};\nstatic const array_facts array_arguments[] = {\n");
    RUSH_EACH_ARGUMENT(a, e) {
        RUSH_PUT(text, "    {%d, %d, %d, %" PRId64 "},\n", rush_dtypes[a->dtype].size, a->ndim, a->like->first_dim,
                 a->most_elements);
        n_inputs += !a->is_result;
        n_arrays++;
    }
    RUSH_PUT(text, "    {0},\n};\nstatic const int64_t array_dims[] = {");
    for (int i = 0; i < e->script.n_dims; i++) RUSH_PUT(text, "%" PRId64 ", ", e->script.dims[i]);
    RUSH_PUT(text, "0};\nenum { N_SIZES = %d, N_INPUTS = %d, N_ARRAYS = %d };\n", n_sizes, n_inputs, n_arrays);
}

static void print_size_parameters(rush_buffer *text, const rush_emitter *e) {
    RUSH_EACH_SIZE(size, e) RUSH_PUT(text, "int64_t s%d, ", (int)(size - e->sizes));
}

// How each function that reads the tables starts.
static void print_opening(rush_buffer *text, const rush_emitter *e) {
    RUSH_PUT(text, "    const int64_t sizes[] = {");
    RUSH_EACH_SIZE(size, e) RUSH_PUT(text, "s%d, ", (int)(size - e->sizes));
    RUSH_PUT(text, "0};\n");
    if (e->has_file) RUSH_PUT(text, "    const int status = require_weights();\n    if (status) return status;\n");
}

static void print_slots(rush_buffer *text, const rush_emitter *e) {
    RUSH_PUT(text, "    char *const a[] = {\n        [%d] = (char *)workspace + -(uintptr_t)workspace %% 64,\n",
             RUSH_WORKSPACE_SLOT);
    if (e->draws) RUSH_PUT(text, "        [%d] = (char *)&twister,\n", RUSH_TWISTER_SLOT);
    RUSH_EACH_ARGUMENT(a, e) {
        const int i = (int)(a - e->arguments);
        RUSH_PUT(text, "        [%d] = (char *)a%d,\n", RUSH_FIRST_ARGUMENT_SLOT + i, i);
    }
    for (int i = 0; i < e->n_arrays; i++) {
        if (e->arrays[i].is_used && (i == RUSH_CONSTANTS || i >= RUSH_TABLES))
            RUSH_PUT(text, "        [%d] = (char *)%s,\n", rush_slot_of_array(e, i), e->arrays[i].name);
    }
    RUSH_PUT(text, "    };\n");
}

static void print_function(rush_buffer *text, const rush_emitter *e) {
    RUSH_PUT(text, "\nint %s_%s(", e->name, rush_c_verb(e));
    print_size_parameters(text, e);
    RUSH_EACH_ARGUMENT(a, e)
    RUSH_PUT(text, "%s%s *a%d, ", a->is_written ? "" : "const ", rush_c_type(a->dtype), (int)(a - e->arguments));
    RUSH_PUT(text, "void *workspace) {\n");
    print_opening(text, e);
    if (e->settings >= 0)
        RUSH_PUT(text, "    %s[%d] = %s_learning_rate;\n", e->arrays[e->settings].name, RUSH_LR, e->name);
    if (e->draws) RUSH_PUT(text, "    if (!is_seeded) %s_seed(%" PRIu64 "u);\n", e->name, e->options.seed);
    print_slots(text, e);
    RUSH_PUT(text, "    return run_script(a, sizes, (int64_t *)(a[%d] + %" PRId64 "));\n}\n", RUSH_WORKSPACE_SLOT,
             e->workspace_bytes);
}

static void print_public_functions(rush_buffer *text, const rush_emitter *e) {
    const char *name = e->name;
    RUSH_PUT(text,
             "\n// ---- The interface\n\nconst char *%s_message(int status) { return rush_status_text(status); }\n",
             name);
    if (e->settings >= 0) RUSH_PUT(text, "\ndouble %s_learning_rate = %s;\n", name, rush_c_double(e->options.lr));
    if (e->draws)
        RUSH_PUT(text,
                 "\nstatic rush_twister twister;\nstatic bool is_seeded;\n\nvoid %s_seed(uint64_t seed) {\n"
                 "    rush_seed_twister(&twister, seed);\n    is_seeded = true;\n}\n",
                 name);
    if (e->has_file)
        RUSH_PUT(text,
                 "\nint %s_load(const char *path) { return path ? read_weights(path) : find_weights(NULL); }\n"
                 "int %s_attach(void *memory, size_t bytes) { return adopt_weights(memory, bytes, NULL); }\n"
                 "void %s_unload(void) { use_weights(NULL, NULL); }\n",
                 name, name, name);
    if (rush_has_size_arguments(e)) {
        RUSH_PUT(text, "\nint %s_shape(", name);
        print_size_parameters(text, e);
        RUSH_PUT(text, "int array, int64_t *shape) {\n");
        print_opening(text, e);
        RUSH_PUT(text, "    return measure_array(sizes, array, shape);\n}\n");
    }
    print_function(text, e);
}

static void print_main(rush_buffer *text, const rush_emitter *e) {
    int count = 0;
    RUSH_PUT(text,
             "\n// ---- main\n\nstatic int call_once(const int64_t *sizes, void *const *arrays, void *workspace) {\n");
    RUSH_PUT(text, "    return %s_%s(", e->name, rush_c_verb(e));
    RUSH_EACH_SIZE(size, e) RUSH_PUT(text, "sizes[%d], ", count++);
    count = 0;
    RUSH_EACH_ARGUMENT(a, e) RUSH_PUT(text, "arrays[%d], ", count++);
    RUSH_PUT(text, "workspace);\n}\n#define BYTES_FOR_MAIN %s_WORKSPACE_BYTES\n", rush_c_capitals(e->name));
    print_runtime(text, "emit/runtime/main.h");
}

static void print_source(rush_buffer *text, const rush_emitter *e, const char *stem) {
    RUSH_PUT(text, "// Written by Rushlight " RUSH_VERSION ". It needs GCC or Clang, and libm.\n#include \"%s.h\"\n\n",
             stem);
    rush_print_kernels(text, e);
    RUSH_PUT(text, "\n// ---- State and tables\n\n");
    rush_define_arrays(text, e);
    if (e->has_file) print_runtime(text, "emit/runtime/weights.h");
    RUSH_PUT(text,
             "\n// ---- The stages. `a` has the workspace, the arguments and the arrays; `n` has a call's numbers.\n");
    rush_buffer_append(text, e->script.functions.data, e->script.functions.size);
    print_facts(text, e);
    print_runtime(text, "emit/runtime/script.h");
    print_public_functions(text, e);
    if (e->options.with_main) print_main(text, e);
}

// ---- The files

static void write_files(const rush_emitter *e, const char *prefix, const rush_buffer *header,
                        const rush_buffer *source) {
    const char *header_path = rush_c_format("%s.h", prefix), *source_path = rush_c_format("%s.c", prefix);
    const char *weights_path = rush_c_format("%s.weights", prefix);
    if (rush_pending()) return;
    rush_atomic_file header_file, source_file, weights_file;
    rush_start_file(&header_file, header_path);
    rush_start_file(&source_file, source_path);
    rush_write_file(&header_file, header->data, header->size);
    rush_write_file(&source_file, source->data, source->size);
    if (e->has_file) {
        rush_start_file(&weights_file, weights_path);
        rush_write_weights(&weights_file, e);
        rush_finish_file(&weights_file);
    }
    rush_finish_file(&source_file);
    rush_finish_file(&header_file);
}

static void free_emitter(rush_emitter *e) {
    rush_free_places(e);
    rush_free_script(&e->script);
    rush_free_interner(&e->constants);
    rush_free_interner(&e->constant_heads);
    rush_free_interner(&e->taken);
    rush_buffer_free(&e->latest_constants);
    for (rush_section *s = e->sections; s < e->sections + RUSH_ELEMENT_TYPES; s++) {
        rush_free_interner(&s->headers);
        rush_free_interner(&s->loop_texts);
        rush_buffer_free(&s->loops);
    }
    rush_program_free(e->program);
    rush_free_heap(&e->heap);
}

static void emit(const rush_program *program, const char *prefix, const char *stem, rush_emit_options options) {
    const char *name = rush_c_identifier(stem);
    rush_emitter e = {.options = options,
                      .name = *name <= '9' || *name == '_' ? rush_c_format("model_%s", name) : name};
    rush_buffer header = {0}, source = {0};
    if (!options.most_turns) e.options.most_turns = USUAL_MOST_TURNS;
    rush_trace_step(&e, program);
    rush_finish_script(&e);
    if (!rush_pending()) rush_lay_out_arrays(&e, stem);
    if (!rush_pending()) rush_print_header(&header, &e);
    if (!rush_pending()) print_source(&source, &e, stem);
    write_files(&e, prefix, &header, &source);
    rush_buffer_free(&header);
    rush_buffer_free(&source);
    free_emitter(&e);
}

// An #include has no escapes.
static bool can_be_included(const char *stem) {
    for (const char *c = stem; *c; c++) {
        if ((unsigned char)*c < ' ' || strchr("\"\\?", *c)) return false;
    }
    return *stem;
}

bool rush_emit_c(const rush_program *program, const char *prefix, rush_emit_options options) {
    if (rush_pending() || !RUSH_CHECK(program && prefix, RUSH_VALUE_ERROR, "emit_c: the Program or the prefix is NULL"))
        return false;
    const char *stem = rush_file_name(prefix);
    if (!RUSH_CHECK(
            can_be_included(stem), RUSH_VALUE_ERROR,
            "the prefix must end with a file name that has no quote, backslash, question mark or control character") ||
        !RUSH_CHECK((unsigned)options.kind <= RUSH_EMIT_ADAM, RUSH_VALUE_ERROR, "emit_c: %d is not a rush_emit_kind",
                    (int)options.kind) ||
        !RUSH_CHECK(options.lr >= 0 && isfinite(options.lr), RUSH_VALUE_ERROR, "invalid learning rate %g",
                    options.lr) ||
        !RUSH_CHECK(!options.lr || rush_emits_training(options), RUSH_VALUE_ERROR,
                    "a learning rate is only for training") ||
        !RUSH_CHECK((unsigned)options.weights <= RUSH_WEIGHTS_BESIDE, RUSH_VALUE_ERROR,
                    "emit_c: %d is not a rush_emit_weights", (int)options.weights) ||
        !RUSH_CHECK(options.n_dims >= 0 && options.most_turns >= 0, RUSH_VALUE_ERROR,
                    "emit_c: n_dims and most_turns can't be negative"))
        return false;
    rush_scope scope = rush_open();
    emit(program, prefix, stem, options);
    return rush_leave(scope);
}

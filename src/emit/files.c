// rush_emit_c: the interface of the emitted code, and its two files.
#include "base/platform/atomic_file.h"
#include "emit/emit.h"

static const char *const verbs[] = {"forward", "vjp", "train", "train"};
static const char *const purposes[] = {
    "Runs the model.",
    "Runs the model, and then its backward pass from a seed for each differentiable output.",
    "Gives the loss, and then updates the parameters by one step of SGD.",
    "Gives the loss, and then updates the parameters by one step of Adam.",
};

static const char *in_capitals(const char *name) {
    char *copy = (char *)rush_c_format("%s", name);
    for (char *c = copy; *c; c++) *c -= *c >= 'a' && *c <= 'z' ? 'a' - 'A' : 0;
    return copy;
}

// ---- The header

static void print_header(rush_buffer *text, rush_emitter *e) {
    const rush_emitted_step *s = e->step;
    const char *capitals = in_capitals(e->name);
    RUSH_PUT(text,
             "// Written by Rushlight " RUSH_VERSION
             ".\n#ifndef RUSHLIGHT_EMITTED_%s_H\n#define RUSHLIGHT_EMITTED_%s_H\n\n"
             "#include <stdint.h>\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n",
             e->name, e->name);
    RUSH_PUT(
        text,
        "// The workspace may have any alignment, and keeps nothing between calls.\n#define %s_WORKSPACE_BYTES %" PRId64
        "\n\n",
        capitals, e->workspace_bytes + 64);
    RUSH_PUT(
        text,
        "// %s\n// Arrays are row-major, and must not overlap. Returns 0, or 1 for a bad value such as an index out of range.\n"
        "int %s_%s(\n",
        purposes[s->options.kind], e->name, verbs[s->options.kind]);
    for (int i = 0; i < s->n_arguments; i++) {
        const rush_step_argument *a = &s->arguments[i];
        RUSH_PUT(text, "    %s%s *%s,  // %s: %s %s\n", e->writes[i] ? "" : "const ", rush_c_type(a->tensor->dtype),
                 rush_c_unique(e, a->role, a->name), rush_c_quoted(a->name), rush_dtypes[a->tensor->dtype].name,
                 RUSH_SHOW(rush_shape_of(a->tensor)));
    }
    RUSH_PUT(text, "    void *workspace);\n\n");
    if (rush_emits_training(s->options))
        RUSH_PUT(text, "// Each step reads it again.\nextern double %s_learning_rate;\n\n", e->name);
    if (e->declared.size) RUSH_PUT(text, "// The model's state.\n%s\n", e->declared.data);
    RUSH_PUT(text, "#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}

// ---- The source

static void print_function(rush_buffer *text, const rush_emitter *e) {
    const rush_emitted_step *s = e->step;
    if (rush_emits_training(s->options))
        RUSH_PUT(text, "\ndouble %s_learning_rate = %s;\n", e->name, rush_c_double(s->options.lr));
    RUSH_PUT(text, "\nint %s_%s(", e->name, verbs[s->options.kind]);
    for (int i = 0; i < s->n_arguments; i++)
        RUSH_PUT(text, "%s%s *a%d, ", e->writes[i] ? "" : "const ", rush_c_type(s->arguments[i].tensor->dtype), i);
    RUSH_PUT(text, "void *workspace) {\n    char *const a[] = {");
    for (int i = 0; i < s->n_arguments; i++) RUSH_PUT(text, "(char *)a%d, ", i);
    RUSH_PUT(text, "NULL}, *const w = (char *)workspace + -(uintptr_t)workspace %% 64;\n    (void)a, (void)w;\n");
    rush_buffer_append(text, e->body.data, e->body.size);
    RUSH_PUT(text, "    return 0;\n}\n");
}

static void print_main(rush_buffer *text, const rush_emitter *e) {
    const rush_emitted_step *s = e->step;
    int n_inputs = 0;
    RUSH_PUT(text, "\n// ---- main\n\n");
    rush_print_source(text, "emit/runtime/main.h", &(rush_source_set){{0}});
    for (int i = 0; i < s->n_arguments; i++) {
        const rush_tensor *t = s->arguments[i].tensor;
        RUSH_PUT(text, "static %s argument_%d[%" PRId64 "] ALIGNED;\n", rush_c_type(t->dtype), i, t->numel + !t->numel);
        n_inputs += !s->arguments[i].is_result;
    }
    RUSH_PUT(text, "static int call_once(void) {\n    static char workspace[%s_WORKSPACE_BYTES];\n    return %s_%s(",
             in_capitals(e->name), e->name, verbs[s->options.kind]);
    for (int i = 0; i < s->n_arguments; i++) RUSH_PUT(text, "argument_%d, ", i);
    RUSH_PUT(text, "workspace);\n}\nint main(void) {\n    static const byte_range arguments[] = {\n");
    for (int i = 0; i < s->n_arguments; i++)
        RUSH_PUT(text, "        {argument_%d, %zu},\n", i,
                 s->arguments[i].tensor->numel * rush_element_size(s->arguments[i].tensor));
    RUSH_PUT(text, "        {NULL, 0},\n    };\n    return serve(call_once, arguments, %d, %d);\n}\n", n_inputs,
             s->n_arguments);
}

static void print_source(rush_buffer *text, const rush_emitter *e, const char *stem) {
    RUSH_PUT(text, "// Written by Rushlight " RUSH_VERSION ". It needs GCC or Clang, and libm.\n#include \"%s.h\"\n\n",
             stem);
    rush_print_kernels(text, e);
    RUSH_PUT(text, "\n// ---- State and constants\n\n");
    rush_buffer_append(text, e->data.data, e->data.size);
    RUSH_PUT(text, "\n// ---- The stages. `a` has the arguments, and `w` is the workspace.\n");
    rush_buffer_append(text, e->stages.data, e->stages.size);
    print_function(text, e);
    if (e->step->options.with_main) print_main(text, e);
}

// ---- The files

static void write_files(const char *prefix, const rush_buffer *header, const rush_buffer *source) {
    const char *header_path = rush_c_format("%s.h", prefix), *source_path = rush_c_format("%s.c", prefix);
    if (rush_pending()) return;
    rush_atomic_file header_file, source_file;
    rush_start_file(&header_file, header_path);
    rush_start_file(&source_file, source_path);
    rush_write_file(&header_file, header->data, header->size);
    rush_write_file(&source_file, source->data, source->size);
    rush_finish_file(&source_file);
    rush_finish_file(&header_file);
}

static void emit(const rush_emitted_step *step, const char *prefix, const char *stem) {
    const char *name = rush_c_identifier(stem);
    rush_emitter e = {.step = step,
                      .plan = step->recording->plan,
                      .name = *name <= '9' || *name == '_' ? rush_c_format("model_%s", name) : name};
    rush_buffer header = {0}, source = {0};
    rush_place_buffers(&e);
    rush_print_stages(&e);
    if (!rush_pending()) {
        print_header(&header, &e);
        print_source(&source, &e, stem);
    }
    write_files(prefix, &header, &source);
    rush_buffer *buffers[] = {&header, &source, &e.taken, &e.declared, &e.data, &e.stages, &e.body};
    for (int i = 0; i < RUSH_LENGTH(buffers); i++) rush_buffer_free(buffers[i]);
    for (rush_section *s = e.sections; s < e.sections + RUSH_ELEMENT_TYPES; s++) {
        rush_buffer_free(&s->headers);
        rush_buffer_free(&s->loop_texts);
        rush_buffer_free(&s->loops);
    }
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
    const char *slash = strrchr(prefix, '/'), *stem = slash ? slash + 1 : prefix;
    if (!RUSH_CHECK(
            can_be_included(stem), RUSH_VALUE_ERROR,
            "the prefix must end with a file name that has no quote, backslash, question mark or control character") ||
        !RUSH_CHECK((unsigned)options.kind <= RUSH_EMIT_ADAM, RUSH_VALUE_ERROR, "emit_c: %d is not a rush_emit_kind",
                    (int)options.kind) ||
        !RUSH_CHECK(options.lr >= 0 && isfinite(options.lr), RUSH_VALUE_ERROR, "invalid learning rate %g",
                    options.lr) ||
        !RUSH_CHECK(!options.lr || rush_emits_training(options), RUSH_VALUE_ERROR,
                    "a learning rate is only for training"))
        return false;
    rush_scope scope = rush_open();
    rush_emitted_step step;
    if (rush_record_step(&step, program, options)) emit(&step, prefix, stem);
    rush_free_step(&step);
    return rush_leave(scope);
}

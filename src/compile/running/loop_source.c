// Printing C: a group's inner loop, and the kernels' own headers around it.
#include "compile/running/jit.h"

// ---- A loop

static void print_value(rush_buffer *text, const rush_fusion_group *g, int value) {
    rush_buffer_printf(text, "%c%d", value < g->n_scalars ? 's' : 'x', value);
}

static void print_instruction(rush_buffer *text, const rush_fusion_group *g, int i) {
    const rush_instruction *instruction = &g->instructions[i];
    rush_buffer_printf(text, "            val x%d = %s(", g->n_scalars + g->n_loads + i,
                       instruction->op ? instruction->op->formula : "");
    for (int k = 0; k < instruction->count; k++) {
        rush_buffer_printf(text, "%s", k ? ", " : "");
        print_value(text, g, instruction->in[k]);
    }
    rush_buffer_printf(text, "); (void)x%d;\n", g->n_scalars + g->n_loads + i);
}

static bool is_streamed(const rush_tiling *t, const rush_access *a) {
    int64_t bytes = a->size;
    for (int d = 0; d < t->ndim; d++) bytes *= a->strides[d] ? t->shape[d] : 1;
    return a->mode == RUSH_DIRECT && bytes >= RUSH_STREAMED_BYTES;
}

void rush_print_loop(rush_buffer *text, const rush_fusion_group *g) {
    const rush_tiling *t = &g->tiling;
    rush_buffer_printf(text,
                       "(const void *unused, int64_t rows, int64_t n, char *const *data, const int64_t *row_bytes, "
                       "const void *scalars) {\n    (void)unused, (void)scalars;\n");
    for (int i = 0; i < g->n_scalars; i++)
        rush_buffer_printf(text, "    const val s%d = v_const(((const elem *)scalars)[%d]); (void)s%d;\n", i, i, i);
    rush_buffer_printf(text, "    for (int64_t r = 0; r < rows; r++) {\n");
    for (int k = 0; k < t->n_accesses; k++) {
        if (t->accesses[k].twin) continue;
        rush_buffer_printf(text, "        elem *p%d = (elem *)(data[%d] + r * row_bytes[%d]);\n", k, k, k);
        if (t->accesses[k].mode == RUSH_REPEATED)
            rush_buffer_printf(text, "        const val x%d = v_const(*p%d);\n", g->n_scalars + k, k);
    }
    rush_buffer_printf(text, "        EACH_VECTOR(n, {\n");
    for (int k = 0; k < g->n_loads; k++) {
        if (t->accesses[k].mode != RUSH_REPEATED)
            rush_buffer_printf(text, "            val x%d = v_load_some(p%d + i, left);\n", g->n_scalars + k, k);
        if (is_streamed(t, &t->accesses[k]))
            rush_buffer_printf(text, "            __builtin_prefetch((char *)(p%d + i) + %d);\n", k,
                               RUSH_PREFETCH_BYTES);
        rush_buffer_printf(text, "            (void)x%d;\n", g->n_scalars + k);
    }
    for (int i = 0; i < g->n_instructions; i++) print_instruction(text, g, i);
    for (int k = g->n_loads; k < t->n_accesses; k++) {
        if (t->accesses[k].twin) continue;
        rush_buffer_printf(text, "            v_store_some(p%d + i, ", k);
        print_value(text, g, g->memrefs[k].value);
        rush_buffer_printf(text, ", left);\n");
    }
    rush_buffer_printf(text, "        });\n    }\n}\n");
}

static void print_sweeps(rush_buffer *text, const rush_nest *nest, int stage) {
    int count = 0;
    for (const rush_nest_step *step = nest->steps[RUSH_EACH_TILE]; step; step = step->next) {
        if (step->kind != RUSH_SWEEP) continue;
        rush_buffer_printf(text, "void stage_%d_sweep_%d_%s", stage, count++, rush_dtypes[nest->compute].name);
        rush_print_sweep(text, nest, step);
    }
}

void rush_print_loops(rush_buffer *text, const rush_plan *plan) {
    for (int i = 0; i < plan->n_stages; i++) {
        const rush_ir_node *call = plan->stages[i].call;
        if (call && call->nest) print_sweeps(text, call->nest, i);
        const rush_fusion_group *g = plan->stages[i].group;
        if (!g || !rush_is_worth_building(g)) continue;
        rush_buffer_printf(text, "void stage_%d_%s", i, rush_dtypes[g->tiling.compute].name);
        rush_print_loop(text, g);
    }
}

// ---- Headers

void rush_print_source(rush_buffer *text, const char *name, rush_source_set *included) {
    static const char directive[] = "#include \"";
    int i = 0;
    size_t length = strcspn(name, "\"");
    while (rush_sources[i].name && (strncmp(rush_sources[i].name, name, length) || rush_sources[i].name[length])) i++;
    assert(rush_sources[i].name && i < 64 * RUSH_LENGTH(included->bits));
    if (included->bits[i / 64] >> i % 64 & 1) return;
    included->bits[i / 64] |= (uint64_t)1 << i % 64;
    const char *at = rush_sources[i].text;
    for (const char *include; (include = strstr(at, directive)); at = strchr(include, '\n') + 1) {
        rush_buffer_append(text, at, include - at);
        rush_print_source(text, include + strlen(directive), included);
    }
    rush_buffer_append(text, at, strlen(at));
}

void rush_print_element(rush_buffer *text, rush_dtype compute) {
    rush_buffer_printf(text, "#define ELEM_BITS %d\n#define ELEM_IS_FLOAT %d\n", 8 * rush_dtypes[compute].size,
                       rush_is_float(compute));
}

void rush_print_formulas(rush_buffer *text, rush_dtype compute, rush_source_set *included) {
    rush_print_source(text, "kernels/simd/vector_math.h", included);
    rush_print_source(text, "kernels/pointwise/stamps.h", included);
    rush_buffer_printf(
        text, "#define STAMP_OP(name, ...) struct name##_stamp\n#define STAMP_CHAIN(name, ...) struct name##_stamp\n"
              "#define STAMP_SLOPE(name, function) struct name##_stamp\n"
              "#define STAMP_NARROW(name, ...) struct name##_stamp\n");
    rush_print_source(
        text, rush_is_float(compute) ? "kernels/pointwise/float_formulas.h" : "kernels/pointwise/integer_formulas.h",
        included);
}

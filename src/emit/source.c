// The kernels' own headers, as the start of an emitted file.
//
// They are written for one element type, so each type in use gets a section, in which macros add its suffix to every
// name that they define. Within a section the C compiler's target picks the ISA.
#include "emit/emit.h"

const rush_emitted_isa rush_emitted_isas[RUSH_EMITTED_ISAS] = {
    {.condition = "#if defined(HAS_AVX512)",
     .header = "kernels/simd/avx512.h",
     .vectors = RUSH_VECTOR_SHAPE(avx512),
     .may_have_bfloat16_dots = true},
    {.condition = "#elif defined(HAS_AVX2)", .header = "kernels/simd/avx2.h", .vectors = RUSH_VECTOR_SHAPE(avx2)},
    {.condition = "#elif defined(HAS_NEON)",
     .header = "kernels/simd/neon.h",
     .vectors = RUSH_VECTOR_SHAPE(neon),
     .may_have_bfloat16_dots = true},
    {.condition = "#elif defined(HAS_SIMD128)",
     .header = "kernels/simd/simd128.h",
     .vectors = RUSH_VECTOR_SHAPE(simd128)},
    {.condition = "#else", .header = "kernels/simd/scalar.h", .vectors = RUSH_VECTOR_SHAPE(scalar)},
};

const char *rush_c_suffix(rush_dtype compute) {
    return (const char *[]){"f32", "f64", "i64"}[rush_element_column(compute)];
}

static bool has(const rush_source_set *set, int i) { return set->bits[i / 64] >> i % 64 & 1; }

// For each header that is in `after` and not in `before`: renames what it defines or, with no suffix, ends its macros.
static void print_directives(rush_buffer *text, const rush_source_set *before, const rush_source_set *after,
                             const char *suffix) {
    for (int i = 0; rush_sources[i].name; i++) {
        if (has(before, i) || !has(after, i)) continue;
        const char *names = suffix ? rush_sources[i].definitions
                                   : rush_c_format("%s%s", rush_sources[i].definitions, rush_sources[i].macros);
        for (int n; (n = (int)strcspn(names, " ")); names += n + 1) {
            if (suffix) RUSH_PUT(text, "#define %.*s %.*s_%s\n", n, names, n, names, suffix);
            else RUSH_PUT(text, "#undef %.*s\n", n, names);
        }
    }
}

static void print_isas(rush_buffer *text, rush_source_set *included) {
    const rush_source_set before = *included;
    for (int i = 0; i < RUSH_EMITTED_ISAS; i++) {
        rush_source_set own = before;
        RUSH_PUT(text, "%s\n", rush_emitted_isas[i].condition);
        rush_print_source(text, rush_emitted_isas[i].header, &own);
        for (int k = 0; k < RUSH_LENGTH(own.bits); k++) included->bits[k] |= own.bits[k];
    }
    RUSH_PUT(text, "#endif\n");
}

static void print_section(rush_buffer *text, const rush_section *s, rush_dtype compute, const rush_source_set *shared) {
    const char *suffix = rush_c_suffix(compute);
    rush_source_set included = *shared;
    rush_buffer headers = {0};
    print_isas(&headers, &included);
    if (s->loops.size) rush_print_formulas(&headers, compute, &included);
    if (s->tiled) {
        rush_print_source(&headers, "kernels/simd/convert.h", &included);
        rush_print_source(&headers, "kernels/reduction/reduce.h", &included);
    }
    for (int i = 0; i < rush_count_interned(&s->headers); i++)
        rush_print_source(&headers, rush_interned_at(&s->headers, i), &included);

    RUSH_PUT(text, "\n// ---- The kernels for %s\n\n", rush_dtypes[compute].name);
    rush_print_element(text, compute);
    print_directives(text, shared, &included, suffix);
    rush_buffer_append(text, headers.data, headers.size);
    rush_buffer_append(text, s->loops.data, s->loops.size);
    print_directives(text, shared, &included, NULL);
    RUSH_PUT(text, "#undef ELEM_BITS\n#undef ELEM_IS_FLOAT\n");
    if (s->tiled)
        RUSH_PUT(text,
                 "static const rush_kernel_set kernels_%s = {\n    .gather = gather_%s, .scatter = scatter_%s, "
                 ".reduce_rows = reduce_rows_%s, .reduce_columns = reduce_columns_%s};\n",
                 suffix, suffix, suffix, suffix, suffix);
    rush_buffer_free(&headers);
}

static void print_isa_number(rush_buffer *text) {
    for (int i = 0; i < RUSH_EMITTED_ISAS; i++)
        RUSH_PUT(text, "%s\nenum { ISA_NUMBER = %d };\n", rush_emitted_isas[i].condition, i);
    RUSH_PUT(text, "#endif\n");
}

void rush_print_kernels(rush_buffer *text, const rush_emitter *e) {
    static const rush_dtype types[] = {RUSH_FLOAT32, RUSH_FLOAT64, RUSH_INT64};
    rush_source_set shared = {{0}};
    rush_print_source(text, "emit/runtime/target.h", &shared);
    print_isa_number(text);
    rush_print_source(text, "emit/runtime/drivers.h", &shared);
    if (e->draws) rush_print_source(text, "kernels/random/twister.h", &shared);
    for (int i = 0; i < RUSH_LENGTH(types); i++) {
        const rush_section *s = &e->sections[rush_element_column(types[i])];
        if (s->used) print_section(text, s, types[i], &shared);
    }
}

// Which of a Program's Dims become arguments, and the cases that their values make.
#include "emit/emit.h"

enum { MOST_CASES = 1 << 16 };

static int64_t count_values(const rush_emitted_size *size) { return (size->most - size->least) / size->step + 1; }

// A Dim with no maximum keeps the example's size. `is_integer` tells of an input that is the Dim itself.
static void read_dim(rush_emitter *e, int dim, bool *is_integer) {
    int count;
    const rush_free_dim *free = &rush_program_dims(e->program, &count)[dim];
    rush_emitted_size *size = &e->sizes[dim];
    *size = (rush_emitted_size){.name = free->name, .step = 1};
    for (const rush_placeholder *p = rush_placeholders(e->program, &count); count--; p++) {
        for (int d = 0; d < rush_count_sizes(p); d++) {
            if (p->sizes[d].dim != dim) continue;
            *is_integer |= p->is_integer;
            size->is_argument = free->most < INT64_MAX && free->least > INT64_MIN;
            size->least = size->is_argument ? free->least : (p->example[d] - p->sizes[d].offset) / p->sizes[d].scale;
            size->most = size->is_argument ? free->most : size->least;
        }
    }
}

// False if the options don't name it.
static bool narrow_dim(rush_emitter *e, int dim) {
    int count, n_found = 0;
    const rush_free_dim *free = &rush_program_dims(e->program, &count)[dim];
    for (const rush_emit_dim *asked = e->options.dims; asked && asked < e->options.dims + e->options.n_dims; asked++) {
        if (strcmp(asked->name, free->name)) continue;
        if (!RUSH_CHECK(!n_found++, RUSH_VALUE_ERROR, "the Dim '%s' is given twice", free->name) ||
            !RUSH_CHECK(asked->least <= asked->most && asked->step >= 0, RUSH_VALUE_ERROR,
                        "the Dim '%s' can't run from %" PRId64 " to %" PRId64 " in steps of %" PRId64, free->name,
                        asked->least, asked->most, asked->step ? asked->step : 1) ||
            !RUSH_CHECK(asked->least >= free->least && asked->most <= free->most, RUSH_VALUE_ERROR,
                        "the Dim '%s' was exported for sizes from %" PRId64 "%s only", free->name, free->least,
                        free->most < INT64_MAX ? rush_c_format(" to %" PRId64, free->most) : " on"))
            return true;
        e->sizes[dim] = (rush_emitted_size){.name = free->name,
                                            .is_argument = asked->least < asked->most,
                                            .least = asked->least,
                                            .most = asked->most,
                                            .step = asked->step ? asked->step : 1};
    }
    return n_found;
}

static bool require_known_dims(const rush_emitter *e) {
    int count;
    const rush_free_dim *dims = rush_program_dims(e->program, &count);
    for (int i = 0; i < e->options.n_dims; i++) {
        const char *name = e->options.dims ? e->options.dims[i].name : NULL;
        bool is_known = false;
        for (int dim = 0; name && dim < count; dim++) is_known |= !strcmp(dims[dim].name, name);
        if (!RUSH_CHECK(is_known, RUSH_VALUE_ERROR, "the Program has no Dim named '%s'", name ? name : ""))
            return false;
    }
    return true;
}

static bool require_few_cases(const rush_emitter *e) {
    rush_buffer ranges = {0};
    double cases = 1;
    for (const rush_emitted_size *size = e->sizes; size < e->sizes + e->n_sizes; size++) {
        int64_t span;
        cases *= __builtin_sub_overflow(size->most, size->least, &span) ? INFINITY : (double)(span / size->step) + 1;
        if (size->is_argument)
            RUSH_PUT(&ranges, "%s'%s' from %" PRId64 " to %" PRId64, ranges.size ? ", " : "", size->name, size->least,
                     size->most);
    }
    const char *listed = rush_finish_text(&ranges, "");
    return RUSH_CHECK(cases <= MOST_CASES, RUSH_VALUE_ERROR,
                      "each combination of sizes is planned, and there are more than %d (%s); give fewer with "
                      "--dims NAME=LEAST:MOST[:STEP], or one with --dims NAME=SIZE",
                      MOST_CASES, listed);
}

bool rush_find_sizes(rush_emitter *e) {
    rush_program_dims(e->program, &e->n_sizes);
    if (!require_known_dims(e) || !(e->sizes = RUSH_TAKE(&e->heap, e->n_sizes + 1, rush_emitted_size))) return false;
    for (int dim = 0; dim < e->n_sizes && !rush_pending(); dim++) {
        bool is_integer = false;
        read_dim(e, dim, &is_integer);
        if (!narrow_dim(e, dim))
            (void)RUSH_CHECK(!is_integer || e->sizes[dim].is_argument, RUSH_NOT_IMPLEMENTED,
                             "can't emit C for '%s': it is a free integer with no maximum; give its range with --dims",
                             e->sizes[dim].name);
    }
    return !rush_pending() && require_few_cases(e);
}

bool rush_has_size_arguments(const rush_emitter *e) {
    RUSH_EACH_SIZE(size, e) return true;
    return false;
}

int64_t rush_count_cases(const rush_emitter *e) {
    int64_t cases = 1;
    for (int i = 0; i < e->n_sizes; i++) cases *= count_values(&e->sizes[i]);
    return cases;
}

void rush_choose_case(rush_emitter *e, int64_t number) {
    for (int i = e->n_sizes - 1; i >= 0; i--) {
        rush_emitted_size *size = &e->sizes[i];
        size->value = size->least + number % count_values(size) * size->step;
        number /= count_values(size);
    }
}

// Running the script. Before this come the stages, the facts about the arguments, and these tables:
//
//   case_row_starts   for each case, where its row is in
//   case_rows         a count, and that many numbers, 7 bits to a byte. The first is where the script starts
//   script            calls, each: a stage | where to go on if it returns other than 0, or -1 | operands... Then -1
//   script_numbers    what an operand points to. A negative one is the complement of a position in the row
#pragma once

static int64_t next_in_row(const uint8_t **row) {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
        const uint8_t byte = *(*row)++;
        value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) return (int64_t)value;
    }
}

// The first row is empty, and is that of sizes which are refused.
static const uint8_t *row_of_case(const int64_t *sizes) {
    int64_t number = 0;
    for (int i = 0; i < N_SIZES; i++) {
        const size_range *range = &size_ranges[i];
        if (sizes[i] < range->least || sizes[i] > range->most || (sizes[i] - range->least) % range->step)
            return case_rows;
        number = number * ((range->most - range->least) / range->step + 1) + (sizes[i] - range->least) / range->step;
    }
    return case_rows + case_row_starts[number];
}

static int measure_array(const int64_t *sizes, int array, int64_t *shape) {
    const uint8_t *row = row_of_case(sizes);
    if (!next_in_row(&row)) return RUSH_STATUS_REFUSED;
    if (array < 0 || array >= N_ARRAYS) return RUSH_STATUS_BAD_VALUE;
    for (int d = 0; d < array_arguments[array].ndim; d++) {
        const int64_t dim = array_dims[array_arguments[array].first_dim + d];
        const uint8_t *rest = row;
        shape[d] = dim;
        for (int64_t position = 0; position <= ~dim; position++) shape[d] = next_in_row(&rest);
    }
    return 0;
}

// `row` has room for the longest.
static int run_script(char *const *a, const int64_t *sizes, int64_t *row) {
    const uint8_t *packed = row_of_case(sizes);
    const int64_t count = next_in_row(&packed);
    if (!count) return RUSH_STATUS_REFUSED;
    for (int64_t i = 0; i < count; i++) row[i] = next_in_row(&packed);
    for (const int32_t *call = script + row[0]; *call >= 0;) {
        const stage_entry *stage = &stages[call[0]];
        const int32_t target = call[1], *operands = call + 2;
        int64_t n[MOST_OPERANDS];
        for (int i = 0; i < stage->n_operands; i++)
            n[i] = operands[i] < 0 ? row[~operands[i]] : script_numbers[operands[i]];
        const int status = stage->run(a, n);
        if (status && target < 0) return status;
        call = status ? script + target : operands + stage->n_operands;
    }
    return 0;
}

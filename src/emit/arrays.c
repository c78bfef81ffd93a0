// The arrays that outlast a call. A small model has them all as literals. For a large one the compiler would need
// gigabytes, so its weights and its larger tables go in a file, and their names are pointers into that.
#include "emit/emit.h"
#include "emit/runtime/weights_format.h"

enum { MOST_BYTES_INSIDE = 1 << 20, SMALL_TABLE_BYTES = 16 << 10 };

#define EACH_ARRAY(array, e)                                                                    \
    for (rush_emitted_array *array = (e)->arrays; array < (e)->arrays + (e)->n_arrays; array++) \
        if (array->is_used)

static size_t count_elements(const rush_emitted_array *array) {
    return (size_t)rush_larger(rush_ceil_div(array->bytes, rush_dtypes[array->dtype].size), 1);
}

// ---- The file

static const char *describe(const rush_emitted_array *array) {
    const rush_tensor *t = array->shown;
    return rush_c_format("%s: %s %s%s%s", rush_c_quoted(array->label), RUSH_DTYPE(t), RUSH_SHAPE(t),
                         t->contiguous ? "" : rush_c_format(", with strides %s", RUSH_SHOW(rush_strides_of(t))),
                         t->offset ? rush_c_format(", from element %" PRId64, t->offset) : "");
}

// The whole blocks are used where they are. Returns how many bytes those are; any others are in `tail`, padded.
static size_t split_blocks(const char *data, size_t bytes, char tail[RUSH_WEIGHTS_BLOCK]) {
    const size_t whole = bytes / RUSH_WEIGHTS_BLOCK * RUSH_WEIGHTS_BLOCK;
    memset(tail, 0, RUSH_WEIGHTS_BLOCK);
    if (whole < bytes) memcpy(tail, data + whole, bytes - whole);
    return whole;
}

static void add_padded(rush_checksum *sum, const char *data, size_t bytes) {
    char tail[RUSH_WEIGHTS_BLOCK];
    const size_t whole = split_blocks(data, bytes, tail);
    rush_add_to_checksum(sum, data, whole);
    if (whole < bytes) rush_add_to_checksum(sum, tail, sizeof tail);
}

// The weights' values have no part in it, so that a program can load the same model after more training.
static void add_to_fingerprint(rush_checksum *sum, const rush_emitted_array *array) {
    const rush_tensor *t = array->shown;
    const int64_t facts[] = {array->dtype, (int64_t)array->bytes, t ? t->offset : 0};
    add_padded(sum, (const char *)facts, sizeof facts);
    if (!t) {
        add_padded(sum, array->values, array->bytes);
        return;
    }
    add_padded(sum, array->label, strlen(array->label) + 1);
    add_padded(sum, (const char *)t->shape, t->ndim * sizeof *t->shape);
    add_padded(sum, (const char *)t->strides, t->ndim * sizeof *t->strides);
}

void rush_lay_out_arrays(rush_emitter *e, const char *stem) {
    int64_t bytes = 0;
    EACH_ARRAY(array, e) {
        if (array->label) array->name = rush_c_unique(e, rush_c_format("%s_state", e->name), array->label);
        if (!array->name) array->name = rush_c_format("optimizer_moment_%d", (int)(array - e->arrays));
        if (array->values) bytes += array->bytes;
    }
    const rush_emit_weights asked = e->options.weights;
    e->has_file = asked == RUSH_WEIGHTS_BY_SIZE ? bytes > MOST_BYTES_INSIDE : asked == RUSH_WEIGHTS_BESIDE;
    e->file_name = rush_c_format("%s.weights", stem);
    rush_checksum sum = {{0}};
    EACH_ARRAY(array, e) {
        array->is_in_file = e->has_file && (array->label || (array->values && array->bytes > SMALL_TABLE_BYTES));
        if (!array->is_in_file) continue;
        array->file_offset = e->file_bytes;
        e->file_bytes += rush_round_up(array->bytes, RUSH_WEIGHTS_BLOCK);
        add_to_fingerprint(&sum, array);
    }
    e->fingerprint = rush_end_checksum(&sum);
}

void rush_write_weights(rush_atomic_file *file, const rush_emitter *e) {
    rush_checksum sum = {{0}};
    EACH_ARRAY(array, e) add_padded(&sum, array->values, array->is_in_file ? array->bytes : 0);
    rush_weights_header header = {.version = RUSH_WEIGHTS_VERSION,
                                  .fingerprint = e->fingerprint,
                                  .bytes = e->file_bytes,
                                  .checksum = rush_end_checksum(&sum)};
    memcpy(header.magic, RUSH_WEIGHTS_MAGIC, sizeof header.magic);
    header.header_checksum = rush_checksum_of_header(header);
    rush_write_file(file, &header, sizeof header);
    EACH_ARRAY(array, e) {
        if (!array->is_in_file) continue;
        char tail[RUSH_WEIGHTS_BLOCK];
        const size_t whole = split_blocks(array->values, array->bytes, tail);
        if (whole) rush_write_file(file, array->values, whole);
        if (whole < array->bytes) rush_write_file(file, tail, sizeof tail);
    }
}

// ---- The text

static void print_declarator(rush_buffer *text, const rush_emitted_array *array) {
    RUSH_PUT(text, "%s%s ", array->is_written || !array->values ? "" : "const ", rush_c_type(array->dtype));
    if (array->is_in_file) RUSH_PUT(text, "*%s", array->name);
    else RUSH_PUT(text, "%s[%zu]", array->name, count_elements(array));
}

void rush_declare_arrays(rush_buffer *text, const rush_emitter *e) {
    const size_t start = text->size;
    EACH_ARRAY(array, e) {
        if (!array->label) continue;
        if (text->size == start) RUSH_PUT(text, "// The model's state%s.\n", e->has_file ? ", once it is loaded" : "");
        RUSH_PUT(text, "extern ");
        print_declarator(text, array);
        RUSH_PUT(text, ";  // %s\n", describe(array));
    }
    if (text->size > start) RUSH_PUT(text, "\n");
}

static void print_values(rush_buffer *text, const rush_emitted_array *array) {
    const size_t size = rush_dtypes[array->dtype].size, per_line = array->label ? 8 : 16;
    size_t used = array->values ? array->bytes : 0;
    while (used && !array->values[used - 1]) used--;
    RUSH_PUT(text, " ALIGNED = {");
    for (size_t at = 0; at < used; at += size) {
        int64_t element = 0;
        memcpy(&element, array->values + at, rush_smaller(size, array->bytes - at));
        RUSH_PUT(text, "%s", at / size % per_line ? " " : "\n    ");
        rush_c_number(text, &element, array->dtype);
        RUSH_PUT(text, ",");
    }
    RUSH_PUT(text, "%s}", used ? "\n" : "0");
}

static void print_file_facts(rush_buffer *text, const rush_emitter *e) {
    RUSH_PUT(text, "\nstatic const char weights_file_name[] = %s;\n", rush_c_quoted(e->file_name));
    RUSH_PUT(text, "static const uint64_t weights_fingerprint = 0x%" PRIx64 "u, weights_file_bytes = %" PRId64 ";\n\n",
             e->fingerprint, e->file_bytes + (int64_t)sizeof(rush_weights_header));
    RUSH_PUT(text, "static void point_at_weights(char *data) {\n");
    EACH_ARRAY(array, e) {
        if (array->is_in_file)
            RUSH_PUT(text, "    %s = data ? (void *)(data + %" PRId64 ") : NULL;\n", array->name, array->file_offset);
    }
    RUSH_PUT(text, "}\n");
}

void rush_define_arrays(rush_buffer *text, const rush_emitter *e) {
    EACH_ARRAY(array, e) {
        if (!array->label) RUSH_PUT(text, "static ");
        print_declarator(text, array);
        if (!array->is_in_file) print_values(text, array);
        RUSH_PUT(text, ";\n");
    }
    if (e->has_file) print_file_facts(text, e);
}

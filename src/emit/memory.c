// Where emitted code keeps things. In a stage, `a` is the arguments and `w` the workspace:
//
//     [ the plan's arena | other buffers that last one call | one stage's scratch ]
//
// State and constants are static arrays, and those that nothing writes are const.
#include "emit/emit.h"
#include "kernels/nn/optimizer_rules.h"

enum { SCRATCH = -1, FIRST_CONSTANT = -2 };  // in place of a buffer's index; constants count down

// ---- Arrays

static void define_array(rush_emitter *e, const char *qualifiers, const char *name, rush_dtype dtype,
                         const char *values, size_t bytes) {
    const size_t size = rush_dtypes[dtype].size, count = (bytes + size - 1) / size;
    RUSH_PUT(&e->data, "%s%s %s[%zu] ALIGNED = {", qualifiers, rush_c_type(dtype), name, count + !count);
    size_t used = values ? bytes : 0;
    while (used && !values[used - 1]) used--;
    for (size_t at = 0; at < used; at += size) {
        int64_t element = 0;
        memcpy(&element, values + at, rush_smaller(size, bytes - at));
        RUSH_PUT(&e->data, "%s", at / size % 8 ? " " : "\n    ");
        rush_c_number(&e->data, &element, dtype);
        RUSH_PUT(&e->data, ",");
    }
    RUSH_PUT(&e->data, "%s};\n", used ? "\n" : "0");
}

static rush_dtype dtype_of_buffer(const rush_plan *plan, int buffer) {
    for (const rush_ir_node *node = plan->nodes; node < plan->nodes + plan->n_nodes; node++) {
        for (int k = 0; !node->dead && k < node->n_in + node->n_out; k++) {
            if (node->in[k].kind == RUSH_IN_BUFFER && node->in[k].index == buffer)
                return rush_real_dtype(node->in[k].dtype);
        }
    }
    return RUSH_AUTO;
}

static const char *define_state(rush_emitter *e, const rush_step_state *state, bool written) {
    const rush_tensor *t = state->original;
    const char *name = rush_c_unique(e, rush_c_format("%s_state", e->name), state->name),
               *qualifier = written ? "" : "const ";
    const size_t size = rush_element_size(t), bytes = t->storage->bytes;
    define_array(e, qualifier, name, t->dtype, t->storage->data, bytes);
    RUSH_PUT(&e->declared, "extern %s%s %s[%zu];  // %s: %s %s", qualifier, rush_c_type(t->dtype), name,
             (bytes + size - 1) / size + !bytes, rush_c_quoted(state->name), rush_dtypes[t->dtype].name,
             RUSH_SHOW(rush_shape_of(t)));
    if (!t->contiguous) RUSH_PUT(&e->declared, ", with strides %s", RUSH_SHOW(rush_strides_of(t)));
    if (t->offset) RUSH_PUT(&e->declared, ", from element %" PRId64, t->offset);
    RUSH_PUT(&e->declared, "\n");
    return name;
}

static const char *define_persistent(rush_emitter *e, const rush_recorded_buffer *source, const char *name,
                                     rush_dtype dtype) {
    const rush_emitted_step *s = e->step;
    for (const rush_step_state *state = s->states; state < s->states + s->n_states; state++) {
        if (state->copy->storage == source->storage) return define_state(e, state, source->written);
    }
    const bool is_settings = s->settings && s->settings->storage == source->storage;
    // Apart from the Program's state, only the optimizer's is written, and that starts as zeros.
    define_array(e, source->written || is_settings ? "static " : "static const ", name, dtype,
                 source->written ? NULL : source->storage->data, source->bytes);
    if (is_settings) RUSH_PUT(&e->body, "    %s[%d] = %s_learning_rate;\n", name, RUSH_LR, e->name);
    return name;
}

// ---- Buffers

static int64_t take_room(rush_emitter *e, int64_t bytes) {
    int64_t start = e->scratch_end;
    e->scratch_end += rush_round_up(bytes, 64);
    e->workspace_bytes = rush_larger(e->workspace_bytes, e->scratch_end);
    return start;
}

static const char *place_buffer(rush_emitter *e, int i) {
    const rush_recorded_buffer *source = &e->step->recording->buffers[i];
    if (e->plan->buffers[i].tight_arena_offset >= 0)
        return rush_c_format("w + %" PRId64, e->plan->buffers[i].tight_arena_offset);
    if (source->kind == RUSH_TEMPORARY) return "w";  // fused away
    if (source->kind == RUSH_ARGUMENT) {
        e->writes[source->argument] |= source->written;
        return rush_c_format("a[%d] + %" PRId64, source->argument, source->base);
    }
    const char *name = rush_c_format("buffer_%d", i);
    const rush_dtype dtype = dtype_of_buffer(e->plan, i);
    if (!dtype) return "w";
    if (source->kind == RUSH_PERSISTENT) name = define_persistent(e, source, name, dtype);
    else if (source->first_values) define_array(e, "static const ", name, dtype, source->first_values, source->bytes);
    if (source->kind == RUSH_PERSISTENT || (source->first_values && !source->written))
        return rush_c_format("(char *)%s + %" PRId64, name, source->base);
    int64_t start = take_room(e, source->bytes);
    if (source->first_values) RUSH_PUT(&e->body, "    memcpy(w + %" PRId64 ", %s, %zu);\n", start, name, source->bytes);
    return rush_c_format("w + %" PRId64, start + source->base);
}

void rush_place_buffers(rush_emitter *e) {
    e->bases = rush_scratch(e->plan->n_buffers, sizeof *e->bases);
    if (!(e->writes = rush_scratch(e->step->n_arguments, sizeof *e->writes))) return;
    for (int i = 0; i < e->step->n_arguments; i++) e->writes[i] = e->step->arguments[i].is_result;
    take_room(e, e->plan->tight_arena_bytes);
    for (int i = 0; i < e->plan->n_buffers && !rush_pending(); i++) e->bases[i] = place_buffer(e, i);
    e->scratch_start = e->scratch_end;
}

// ---- Operands

rush_operand rush_c_constant(rush_emitter *e, rush_dtype dtype, const void *values, size_t bytes) {
    define_array(e, "static const ", rush_c_format("constant_%d", e->n_constants), dtype, values, bytes);
    return (rush_operand){.kind = RUSH_IN_BUFFER, .dtype = dtype, .index = FIRST_CONSTANT - e->n_constants++};
}

const char *rush_c_address(rush_emitter *e, rush_operand o) {
    assert(o.kind != RUSH_NUMBER);  // a recording has its numbers in the key
    if (o.kind == RUSH_CONSTANT) o = rush_c_constant(e, o.dtype, &o.offset, rush_dtypes[o.dtype].size);
    if (o.kind != RUSH_IN_BUFFER) return "NULL";
    const char *base = o.index >= 0         ? e->bases[o.index]
                       : o.index == SCRATCH ? "w"
                                            : rush_c_format("(char *)constant_%d", FIRST_CONSTANT - o.index);
    return o.offset ? rush_c_format("(void *)(%s + %" PRId64 ")", base, o.offset) : rush_c_format("(void *)(%s)", base);
}

rush_operand rush_c_relayout(rush_operand o, rush_ints shape, const int64_t *strides) {
    int64_t *dims = rush_scratch(2 * shape.count, sizeof *dims);
    o.ndim = dims ? shape.count : 0;
    o.shape = dims;
    o.strides = dims ? dims + o.ndim : NULL;
    o.contiguous = true;
    o.numel = 1;
    for (int d = o.ndim - 1; d >= 0; d--) {
        dims[d] = shape.items[d];
        dims[o.ndim + d] = strides ? strides[d] : o.numel;
        o.contiguous &= dims[d] == 1 || dims[o.ndim + d] == o.numel;
        o.numel *= dims[d];
    }
    return o;
}

rush_operand rush_c_scratch(rush_emitter *e, rush_dtype dtype, rush_ints shape) {
    rush_operand o =
        rush_c_relayout((rush_operand){.kind = RUSH_IN_BUFFER, .dtype = dtype, .index = SCRATCH}, shape, NULL);
    o.offset = take_room(e, o.numel * rush_dtypes[dtype].size);
    return o;
}

const char *rush_c_room(rush_emitter *e, int64_t bytes) { return rush_c_format("w + %" PRId64, take_room(e, bytes)); }

// From a plan's nodes, which write memory, to statements, which define values.
#include "call/common.h"
#include "compile/nests/statement.h"

enum { MOST_PIECES = 16 };

// ---- Nodes that a statement can hold

static bool is_wide_float(rush_dtype dtype) { return dtype == RUSH_FLOAT32 || dtype == RUSH_FLOAT64; }

// A nest holds bools as zeros and ones of its own type, on which arithmetic does the work of logic.
static const rush_op *arithmetic_for_logic(const rush_ir_node *node) {
    for (int k = 0; k < node->n_in + node->n_out; k++) {
        if (node->in[k].dtype != RUSH_BOOL) return NULL;
    }
    return node->op == &rush_op_bitwise_and   ? &rush_op_mul
           : node->op == &rush_op_bitwise_or  ? &rush_op_maximum
           : node->op == &rush_op_bitwise_xor ? &rush_op_ne
                                              : NULL;
}

// By itself such a copy moves bytes, but in a nest it is a position like any other.
static bool copies_halves(const rush_ir_node *node) {
    const rush_operand *from = &node->out[-1];
    return node->op->run == rush_copy_last_input && rush_is_half(node->out->dtype) &&
           (from->dtype == node->out->dtype || (from->is_number && !rush_is_complex(from->dtype)));
}

static bool is_pointwise_candidate(const rush_ir_node *node) {
    if (copies_halves(node)) return true;
    const rush_dtype out = node->out->dtype;
    return node->kind == RUSH_IR_POINTWISE && is_wide_float(node->compute) &&
           (out == node->compute || (rush_is_half(out) && node->compute == RUSH_FLOAT32) ||
            (out == RUSH_BOOL && node->op->formula && node->op->promotion == RUSH_COMPARE));
}

// A float holds any count of so few bools, such as that of the ties in a maximum.
static bool counts_bools(const rush_ir_node *node) {
    return node->op->lowering == RUSH_LOWER_REDUCTION && node->in->dtype == RUSH_BOOL &&
           node->out->dtype == RUSH_INT64 && node->in->numel / node->out->numel <= 1 << 24;
}

static bool is_reduction_candidate(const rush_ir_node *node) {
    if (node->op->lowering != RUSH_LOWER_REDUCTION) return false;
    const rush_dtype in = node->in->dtype, out = node->out->dtype;
    const bool is_exact =
        is_wide_float(out) ? rush_has_loops(in) && !rush_is_complex(in) : rush_is_half(out) && in == out;
    return node->in->kind == RUSH_IN_BUFFER && node->in->numel && node->out->contiguous &&
           (is_exact || counts_bools(node));
}

static bool is_product_candidate(const rush_ir_node *node) {
    if (node->kind != RUSH_IR_MATMUL || !is_wide_float(node->compute)) return false;
    for (int k = 0; k < node->n_in; k++) {
        if (node->in[k].kind && (node->in[k].kind != RUSH_IN_BUFFER || node->in[k].dtype != node->compute))
            return false;
    }
    return node->out->contiguous;
}

static bool is_candidate(const rush_nesting *n, const rush_ir_node *node) {
    if (node->n_out != 1 || rush_has_effect(node) || !node->out->numel || !n->buffers[node->out->index].fresh)
        return false;
    for (int k = 0; k < node->n_in; k++) {
        if (rush_ir_reads(node, k) && node->in[k].index == node->out->index) return false;
    }
    return is_pointwise_candidate(node) || arithmetic_for_logic(node) || is_reduction_candidate(node) ||
           is_product_candidate(node);
}

// ---- Statements

typedef struct {
    int count, nodes[MOST_PIECES];
    rush_statement *statement;
} writers;

typedef struct {
    rush_nesting *n;
    rush_node_axes **axes;  // of each node
    writers *writers;       // of each buffer
    const rush_splits *splits;
} finder;

static rush_ir_kind kind_of(const rush_ir_node *node) {
    return node->kind == RUSH_IR_MATMUL                 ? RUSH_IR_MATMUL
           : node->op->lowering == RUSH_LOWER_REDUCTION ? RUSH_IR_REDUCTION
                                                        : RUSH_IR_POINTWISE;
}

static rush_dtype compute_of(const finder *f, const rush_ir_node *node) {
    if (copies_halves(node)) return RUSH_FLOAT32;
    if (!arithmetic_for_logic(node) && !counts_bools(node))
        return kind_of(node) == RUSH_IR_REDUCTION ? rush_dtypes[node->out->dtype].compute : node->compute;
    for (int k = 0; k < node->n_in; k++) {
        const rush_statement *source = rush_ir_reads(node, k) ? f->writers[node->in[k].index].statement : NULL;
        if (source) return source->compute;
    }
    return RUSH_FLOAT32;
}

// One node gives a statement its own axes. Several share those of their buffer.
static bool set_axes(const finder *f, rush_statement *s, const writers *w) {
    const rush_node_axes *axes = f->axes[w->nodes[0]];
    const rush_splits *splits = &f->splits[s->buffer];
    s->n_axes = w->count == 1 ? axes->count : splits->count;
    for (int a = 0, i = splits->count - 1; a < s->n_axes; a++, i--) {
        s->strides[a] = w->count == 1 ? axes->strides[axes->n_operands - 1][a] : i ? splits->at[i - 1] : 1;
        s->sizes[a] = w->count == 1 ? axes->sizes[a] : splits->at[i] / s->strides[a];
        if (s->kind == RUSH_IR_REDUCTION && !s->strides[a]) s->folded |= 1u << a;
    }
    if (s->kind == RUSH_IR_MATMUL) s->folded = 1u << RUSH_AXIS_K;
    s->numel = rush_axes_product(s, ~0u);
    if (w->count > 1) return s->n_axes > 0;
    const rush_operand *out = axes->operands[axes->n_operands - 1];
    const rush_tensor layout = rush_layout_of(out);
    return out->numel * rush_dtypes[s->dtype].size == f->n->buffers[s->buffer].bytes && rush_is_dense(&layout);
}

// `own` is where in the statement the node writes.
static void set_read(const finder *f, const rush_statement *s, rush_source_read *read, int node, int k,
                     const rush_position *own) {
    const rush_node_axes *axes = f->axes[node];
    rush_position inverse;  // the node's axes in the statement's
    *read = (rush_source_read){.operand = axes->operands[k], .repeats = 1};
    for (int d = 0; d < s->n_axes; d++) {
        const rush_coordinate c = own->at[d];
        if (c.axis < 0) continue;
        inverse.at[c.axis] = (rush_coordinate){.axis = d, .step = 1, .base = -c.base};
        read->strides[d] = axes->strides[k][c.axis];
        read->offset -= c.base * read->strides[d];
        if (!read->strides[d]) read->repeats *= axes->sizes[c.axis];
    }
    rush_statement *source = read->operand->kind == RUSH_IN_BUFFER ? f->writers[read->operand->index].statement : NULL;
    if (source && source->compute == s->compute && f->n->segments[source->last_node] == f->n->segments[node] &&
        rush_find_position(&read->position, source, axes, k)) {
        read->position = rush_follow_read(read, &inverse);
        read->source = source;
    }
}

static bool set_piece(const finder *f, const rush_statement *s, rush_statement_piece *piece, int i) {
    const rush_ir_node *node = &f->n->nodes[i];
    const rush_node_axes *axes = f->axes[i];
    rush_position own = rush_own_position();
    if (s->n_pieces > 1) {
        if (kind_of(node) != RUSH_IR_POINTWISE || compute_of(f, node) != s->compute ||
            f->n->segments[i] != f->n->segments[s->last_node] ||
            !rush_find_position(&own, s, axes, axes->n_operands - 1))
            return false;
        for (int a = 0; a < axes->count; a++) {
            if (!axes->strides[axes->n_operands - 1][a]) return false;
        }
    }
    for (int d = 0; d < s->n_axes; d++) {
        const rush_coordinate c = own.at[d];
        if (c.step > 1) return false;
        piece->box.low[d] = c.base;
        piece->box.high[d] = c.base + (c.axis < 0 ? 1 : axes->sizes[c.axis]);
        if (piece->box.high[d] - piece->box.low[d] < s->sizes[d]) piece->box.limits |= 1u << d;
    }
    const rush_op *logic = arithmetic_for_logic(node);
    piece->op = logic ? logic : node->op->formula ? node->op : NULL;
    piece->n_reads = axes->n_operands - 1;
    if (!(piece->reads = RUSH_TAKE(f->n->scratch, piece->n_reads, rush_source_read))) return false;
    for (int k = 0; k < piece->n_reads; k++) set_read(f, s, &piece->reads[k], i, k, &own);
    return true;
}

static bool are_apart(const rush_box *a, const rush_box *b, int count) {
    for (int d = 0; d < count; d++) {
        if (a->high[d] <= b->low[d] || b->high[d] <= a->low[d]) return true;
    }
    return false;
}

// The first piece is all of it, or else the pieces tile it.
static bool leaves_no_gap(const rush_statement *s) {
    if (!s->pieces->box.limits) return true;
    int64_t total = 0;
    for (const rush_statement_piece *p = s->pieces; p < s->pieces + s->n_pieces; p++) {
        int64_t numel = 1;
        for (int d = 0; d < s->n_axes; d++) numel *= p->box.high[d] - p->box.low[d];
        total += numel;
        for (const rush_statement_piece *q = s->pieces; q < p; q++) {
            if (!are_apart(&p->box, &q->box, s->n_axes)) return false;
        }
    }
    return total == s->numel;
}

static void try_statement(finder *f, writers *w) {
    rush_nesting *n = f->n;
    const rush_ir_node *node = &n->nodes[w->nodes[0]];
    for (int p = 0; p < w->count; p++) {
        if (!f->axes[w->nodes[p]]) return;
    }
    rush_statement *s = &n->statements[n->n_statements];
    *s = (rush_statement){.kind = kind_of(node),
                          .compute = compute_of(f, node),
                          .dtype = node->out->dtype,
                          .reducer = node->reducer,
                          .buffer = node->out->index,
                          .last_node = w->nodes[w->count - 1],
                          .n_pieces = w->count,
                          .pieces = RUSH_TAKE(n->scratch, w->count, rush_statement_piece),
                          .is_stored = n->buffers[node->out->index].live_out};
    if (!s->pieces || n->buffers[s->buffer].bytes % rush_dtypes[s->dtype].size || !set_axes(f, s, w)) return;
    for (int p = 0; p < w->count; p++) {
        if (!set_piece(f, s, &s->pieces[p], w->nodes[p])) return;
    }
    if (!leaves_no_gap(s)) return;
    for (int p = 0; p < w->count; p++) n->owners[w->nodes[p]] = s;
    w->statement = s;
    n->n_statements++;
}

static void mark_stored(const finder *f, const rush_operand *o) {
    if (o->kind == RUSH_IN_BUFFER && f->writers[o->index].statement) f->writers[o->index].statement->is_stored = true;
}

static void find_readers_of_memory(const finder *f) {
    const rush_nesting *n = f->n;
    for (int i = 0; i < n->n_nodes; i++) {
        for (int k = 0; !n->owners[i] && k < n->nodes[i].n_in; k++) mark_stored(f, &n->nodes[i].in[k]);
    }
    for (const rush_statement *s = n->statements; s < n->statements + n->n_statements; s++) {
        EACH_READ(s, read) {
            if (!read->source) mark_stored(f, read->operand);
            else if (s->kind == RUSH_IR_MATMUL) read->source->is_multiplied = true;
        }
    }
}

static void find_writers(finder *f) {
    const rush_nesting *n = f->n;
    for (int i = 0; i < n->n_nodes; i++) {
        const rush_ir_node *node = &n->nodes[i];
        rush_node_axes *axes = is_candidate(n, node) ? RUSH_TAKE(n->scratch, 1, rush_node_axes) : NULL;
        if (axes && rush_find_axes(axes, node)) f->axes[i] = axes;
        for (int k = 0; k < node->n_in + node->n_out; k++) {
            if (!rush_ir_writes(node, k)) continue;
            writers *w = &f->writers[node->in[k].index];
            if (w->count++ < MOST_PIECES) w->nodes[w->count - 1] = i;
        }
    }
}

void rush_find_statements(rush_nesting *n) {
    if (!rush_prepare_nodes(n)) return;
    finder f = {.n = n,
                .axes = RUSH_TAKE(n->scratch, n->n_nodes, rush_node_axes *),
                .writers = RUSH_TAKE(n->scratch, n->n_buffers, writers)};
    n->owners = RUSH_TAKE(n->scratch, n->n_nodes, rush_statement *);
    n->statements = RUSH_TAKE(n->scratch, n->n_nodes, rush_statement);
    if (rush_pending()) return;
    find_writers(&f);
    f.splits = rush_agree_on_axes(n, f.axes);
    for (int i = 0; i < n->n_nodes && !rush_pending(); i++) {
        writers *w = f.axes[i] ? &f.writers[n->nodes[i].out->index] : NULL;
        if (w && w->count <= MOST_PIECES && w->nodes[w->count - 1] == i) try_statement(&f, w);
    }
    if (!rush_pending()) find_readers_of_memory(&f);
}

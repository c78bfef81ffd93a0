// Finds each entry's form, and spells a few ops as pointwise ones, which can fuse.
// Keeps: every result's bits. Each entry is still a valid call of its op, so it can always run as one.
#include "compile/plan.h"
#include "ops/drivers/gemm.h"
#include "ops/drivers/small_integers.h"

typedef struct {
    rush_plan *plan;
    rush_entry *entries;
    int count, position;
} lowering;

static bool is_kernel_type(rush_dtype dtype) {
    return dtype == RUSH_FLOAT32 || dtype == RUSH_FLOAT64 || dtype == RUSH_INT64;
}
static bool is_real(rush_dtype dtype) { return dtype <= RUSH_FLOAT64; }

static rush_operand integer(int64_t value) {
    return (rush_operand){RUSH_CONSTANT,     RUSH_INT64,      .contiguous = true,
                          .is_number = true, .offset = value, .numel = 1};
}

static bool has_packed_rows(const rush_operand *o) { return o->contiguous || o->strides[o->ndim - 1] == 1; }

// The type in which a pointwise entry computes; none if its operands would first have to be rounded or wrapped.
static rush_dtype map_type(const rush_entry *e) {
    rush_dtype common = e->out->dtype;
    for (int k = 0; k < e->n_in + e->n_out; k++) {
        if (!is_real(e->in[k].dtype)) return RUSH_AUTO;
    }
    if (!e->op->formula) {
        // A copy converts once: on its way in, or else on its way out. Between equals, it is best left to move bytes.
        const rush_operand *from = &e->out[-1];
        return is_kernel_type(common) ? common
               : from->dtype == common && has_packed_rows(from) && has_packed_rows(e->out)
                   ? RUSH_AUTO
                   : rush_dtypes[from->dtype].compute;
    }
    bool compares = e->op->promotion == RUSH_COMPARE;
    if (compares) {
        rush_tensor a = rush_layout_of(&e->in[0]), b = rush_layout_of(&e->in[1]);
        common = rush_result_type((rush_tensor *[]){&a, &b}, 2);
    }
    if (e->out->numel >= 4096 && rush_find_narrow_loop(e->op, common)) return RUSH_AUTO;  // quicker than a group
    for (const rush_operand *in = e->in; !is_kernel_type(common) && in < e->out; in++) {
        if (in->dtype != common && in->dtype != RUSH_BOOL && !(in->ndim == 0 && rush_is_half(common) && !compares))
            return RUSH_AUTO;
    }
    return rush_dtypes[common].compute;
}

static void keep(lowering *l, rush_entry e) {
    // A divisor is checked only if it is an integer.
    if (e.op->formula && e.op->promotion == RUSH_NOT_BOOL && rush_is_float(e.out->dtype)) e.unchecked = false;
    if ((e.op->formula || e.op->run == rush_copy_last_input) && !e.unchecked && (e.compute = map_type(&e)))
        e.form = RUSH_MAP;
    e.position = l->position, l->entries[l->count++] = e;
}

static void add_map(lowering *l, const rush_op *op, int count, const rush_operand *in, rush_operand out) {
    rush_operand *operands = RUSH_TAKE(&l->plan->heap, count + 1, rush_operand);
    if (!operands) return;
    memcpy(operands, in, count * sizeof *in);
    operands[count] = out;
    keep(l, (rush_entry){op, op->schema->defaults, count, 1, operands, operands + count});
}

static void add_copy(lowering *l, rush_operand from, rush_operand to) { add_map(l, &rush_op_clone, 1, &from, to); }

static void lower_cat(lowering *l, const rush_entry *e) {
    rush_operand piece = *e->out;
    int d = rush_wrap_dim(((const cat_attrs *)e->attrs)->dim, piece.ndim);
    for (const rush_operand *in = e->in; in < e->out; in++) {
        if (!in->numel) continue;
        piece.shape = in->shape, piece.numel = in->numel;
        piece.contiguous = e->out->contiguous && rush_product(in->shape, d) == 1;
        add_copy(l, *in, piece);
        if (!rush_pending()) l->entries[l->count - 1].is_first_write = true;
        piece.offset += in->shape[d] * piece.strides[d] * rush_dtypes[piece.dtype].size;
    }
}

static void lower_reduction(lowering *l, rush_entry e, rush_reducer how) {
    rush_tensor in = rush_layout_of(e.in);
    amax_attrs attrs;  // the first fields of every reduction's
    memcpy(&attrs, e.attrs, sizeof attrs);
    rush_dim_set(attrs.dim, in.ndim, &e.reduced);
    bool divides = e.op == &rush_op_mean && is_kernel_type(e.out->dtype);
    if (divides) e.op = &rush_op_sum;
    if (is_kernel_type(e.out->dtype) && e.in->kind == RUSH_SLOT && in.dtype == e.out->dtype && in.numel &&
        rush_is_dense(&in))
        e.form = RUSH_REDUCTION, e.compute = in.dtype;
    e.reducer = how;
    keep(l, e);
    if (!divides) return;
    int64_t count = 1;
    for (int d = 0; d < in.ndim; d++) count *= e.reduced >> d & 1 ? in.shape[d] : 1;
    add_map(l, &rush_op_true_divide, 2, (rush_operand[]){*e.out, integer(count)}, *e.out);
}
_Static_assert(sizeof(sum_attrs) == sizeof(mean_attrs), "a mean's attributes serve its sum");

// With one term to a sum, a product is an outer product: a fused multiply-add from zero, as in the kernel.
static void lower_outer_product(lowering *l, const rush_entry *e) {
    rush_operand b = e->in[1];
    if (e->op == &rush_op_prim_addmm) b.ndim = 1, b.contiguous = b.strides[0] == 1;
    add_map(l, &rush_op_prim_add_scaled, 3, (rush_operand[]){integer(0), e->in[0], b}, *e->out);
    if (e->n_in > 2 && e->in[2].kind) add_map(l, &rush_op_prim_add, 2, (rush_operand[]){*e->out, e->in[2]}, *e->out);
}

static void lower_product(lowering *l, rush_entry e) {
    rush_tensor a = rush_layout_of(&e.in[0]), b = rush_layout_of(&e.in[1]);
    bool transposed = e.op == &rush_op_prim_addmm, plain_bias = e.n_in < 3 || !e.in[2].kind || e.in[2].contiguous;
    int64_t k = a.shape[a.ndim - 1], n = e.out->shape[e.out->ndim - 1], m = e.out->numel / n, strides[2];
    if (is_kernel_type(a.dtype) && k == 1) {
        lower_outer_product(l, &e);
        return;
    }
    if (is_kernel_type(a.dtype) && k && plain_bias && a.numel == m * k && b.numel == k * n &&
        rush_strides_for_view(strides, &a, RUSH_INTS(m, k)) && (e.gemm = RUSH_TAKE(&l->plan->heap, 1, rush_gemm))) {
        // The rows may come from any of the leading dimensions, so only the folded strides describe them.
        if (a.contiguous) strides[0] = k, strides[1] = 1;
        const int64_t *last = b.strides + b.ndim - 2;
        *e.gemm = (rush_gemm){
            m, n, k, {NULL, strides[0], strides[1]}, {NULL, last[transposed], last[!transposed]}, .c_stride = n};
        e.form = RUSH_MULTIPLY, e.compute = a.dtype, e.is_small = rush_prepare_small_product(e.gemm, a.dtype);
    }
    keep(l, e);
}

// Without d, the slope can join the forward op's loop, and be kept in place of its input.
static void lower_slope(lowering *l, const rush_entry *e) {
    const rush_operand d = e->in[0], x = e->in[1], out = *e->out;
    if (!is_kernel_type(out.dtype) || d.dtype != out.dtype || x.dtype != out.dtype || x.numel != out.numel ||
        d.kind != RUSH_SLOT || d.index == out.index) {
        keep(l, *e);
        return;
    }
    add_map(l, e->op, 2, (rush_operand[]){integer(1), x}, out);
    add_map(l, &rush_op_mul, 2, (rush_operand[]){d, out}, out);
}

void rush_lower_entries(rush_plan *plan, rush_heap *scratch) {
    int most = 0;
    for (const rush_entry *e = plan->entries; e < plan->entries + plan->n_entries; e++)
        most += e->op == &rush_op_cat
                    ? e->n_in
                    : 1 + (e->op == &rush_op_mean || e->op == &rush_op_prim_addmm || e->op->paired_loops);
    lowering l = {plan, RUSH_TAKE(&plan->heap, most, rush_entry)};
    for (const rush_entry *e = plan->entries; !rush_pending() && e < plan->entries + plan->n_entries; e++) {
        const rush_op *op = e->op;
        l.position = e->position;
        if (op == &rush_op_zeros) add_copy(&l, integer(0), *e->out);
        else if (op == &rush_op_cat) lower_cat(&l, e);
        else if (op == &rush_op_sum || op == &rush_op_mean) lower_reduction(&l, *e, RUSH_SUM);
        else if (op == &rush_op_prod) lower_reduction(&l, *e, RUSH_PRODUCT);
        else if (op == &rush_op_amax) lower_reduction(&l, *e, RUSH_MAXIMUM);
        else if (op == &rush_op_amin) lower_reduction(&l, *e, RUSH_MINIMUM);
        else if (op == &rush_op_prim_addmm || op == &rush_op_prim_mm) lower_product(&l, *e);
        else if (op->paired_loops) lower_slope(&l, e);
        else if (op->run != rush_leave_as_is) keep(&l, *e);
    }
    plan->entries = l.entries, plan->n_entries = l.count;
}

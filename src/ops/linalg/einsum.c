// einsum: parse the equation, then multiply the operands two at a time, the cheapest pair first.
//
// Subscripts are renumbered as labels: the result's first and in its order, then those that are summed. Every tensor
// along the way has its dimensions in the order of their labels, so a set of bits says which they are.
#include "call/common.h"

// A subscript is a letter's code, or ELLIPSIS + k for the k-th last of the dimensions that `...` stands for.
enum { ELLIPSIS = 128, SUBSCRIPTS = ELLIPSIS + RUSH_MAX_DIMS, UNLABELLED = -1 };

typedef uint64_t labels;

typedef struct {
    int count;
    uint8_t items[RUSH_MAX_DIMS];
} subscripts;

typedef struct {
    int count, label_of[SUBSCRIPTS];
    int64_t sizes[RUSH_MAX_DIMS];
    labels kept;  // those of the result
} labelling;

typedef struct {
    rush_tensor *tensor;
    labels labels;
} term;

static labels bit(int label) { return (labels)1 << label; }
static int lowest(labels set) { return __builtin_ctzll(set); }
static int dim_of(labels all, int label) { return __builtin_popcountll(all & (bit(label) - 1)); }

// ---- Parsing

typedef struct {
    const char *start, *end;
    int letters;
    bool has_ellipsis;
} word;

// Reads up to a comma, an arrow or the end.
static bool read_word(word *w, const char *equation, const char *at) {
    *w = (word){at};
    for (; *at && *at != ',' && strncmp(at, "->", 2) != 0; at++) {
        if ((*at | 32) >= 'a' && (*at | 32) <= 'z') {
            w->letters++;
        } else if (strncmp(at, "...", 3) == 0 && !w->has_ellipsis) {
            w->has_ellipsis = true;
            at += 2;
        } else if (*at != ' ') {
            return rush_fail(
                RUSH_RUNTIME_ERROR,
                "invalid subscript at index %d of '%s': each operand takes letters and at most one ellipsis",
                (int)(at - equation), equation);
        }
    }
    w->end = at;
    return true;
}

static void spell(subscripts *s, const word *w, int ellipsis_dims) {
    s->count = 0;
    for (const char *at = w->start; at < w->end; at++) {
        if (*at == '.') {
            for (int k = ellipsis_dims - 1; k >= 0; k--) s->items[s->count++] = ELLIPSIS + k;
            at += 2;
        } else if (*at != ' ') {
            s->items[s->count++] = *at;
        }
    }
}

static bool add_label(labelling *l, int subscript) {
    if (l->label_of[subscript] != UNLABELLED) return true;
    if (!RUSH_REQUIRE(l->count < RUSH_MAX_DIMS, "there are more than %d different subscripts", RUSH_MAX_DIMS))
        return false;
    l->sizes[l->count] = 1;
    l->label_of[subscript] = l->count++;
    return true;
}

// With no arrow, the result has the ellipsis and then, in alphabetical order, the letters that appear once.
static bool label_result(labelling *l, const char *equation, const char *rest, const int *uses, int ellipsis_dims) {
    if (!*rest) {
        for (int k = ellipsis_dims - 1; k >= 0; k--) add_label(l, ELLIPSIS + k);
        for (int letter = 'A'; letter <= 'z'; letter++) {
            if (uses[letter] == 1) add_label(l, letter);
        }
        return !rush_pending();
    }
    word w;
    subscripts result;
    if (!read_word(&w, equation, rest + 2) || !RUSH_REQUIRE(!*w.end, "'%s' has more than one result", equation) ||
        !RUSH_REQUIRE(w.letters + w.has_ellipsis * ellipsis_dims <= RUSH_MAX_DIMS,
                      "the result has too many dimensions"))
        return false;
    spell(&result, &w, ellipsis_dims);
    for (const uint8_t *s = result.items; s < result.items + result.count; s++) {
        if (!RUSH_REQUIRE(uses[*s], "the output subscript %c of '%s' does not appear in any operand", *s, equation) ||
            !RUSH_REQUIRE(l->label_of[*s] == UNLABELLED, "the output subscript %c of '%s' appears more than once", *s,
                          equation))
            return false;
        add_label(l, *s);
    }
    return true;
}

static bool parse(labelling *l, subscripts *operands, const char *equation, rush_list tensors) {
    int uses[SUBSCRIPTS] = {0}, ellipsis_dims = 0;
    const char *at = equation;
    for (int i = 0; i < tensors.count; i++) {
        const rush_tensor *t = tensors.items[i];
        word w;
        if (!RUSH_REQUIRE(i == 0 || *at++ == ',', "'%s' has subscripts for fewer than the %d operands given", equation,
                          tensors.count) ||
            !read_word(&w, equation, at) ||
            !RUSH_REQUIRE(w.has_ellipsis ? w.letters <= t->ndim : w.letters == t->ndim,
                          "the subscripts '%.*s' don't match the number of dimensions of operand %d, whose shape is %s",
                          (int)(w.end - at), at, i, RUSH_SHAPE(t)))
            return false;
        spell(&operands[i], &w, t->ndim - w.letters);
        for (int d = 0; d < t->ndim; d++) uses[operands[i].items[d]]++;
        ellipsis_dims = (int)rush_larger(ellipsis_dims, t->ndim - w.letters);
        at = w.end;
    }
    l->count = 0;
    for (int s = 0; s < SUBSCRIPTS; s++) l->label_of[s] = UNLABELLED;
    if (!RUSH_REQUIRE(*at != ',', "'%s' has subscripts for more than the %d operands given", equation, tensors.count) ||
        !label_result(l, equation, at, uses, ellipsis_dims))
        return false;
    l->kept = l->count ? UINT64_MAX >> (64 - l->count) : 0;
    return true;
}

// Labels the operand's other subscripts, and notes their sizes. A size of 1 broadcasts.
static bool measure(labelling *l, const subscripts *s, const rush_tensor *t, int number) {
    for (int d = 0; d < t->ndim; d++) {
        if (!add_label(l, s->items[d])) return false;
        int64_t *size = &l->sizes[l->label_of[s->items[d]]];
        const uint8_t *first = memchr(s->items, s->items[d], t->ndim);
        const char *name = s->items[d] < ELLIPSIS ? (char[]){(char)s->items[d], 0} : "...";
        if (!RUSH_REQUIRE(t->shape[first - s->items] == t->shape[d],
                          "subscript %s is repeated for operand %d, but those sizes differ in its shape %s", name,
                          number, RUSH_SHAPE(t)) ||
            !RUSH_REQUIRE(*size == 1 || t->shape[d] == 1 || t->shape[d] == *size,
                          "subscript %s has size %" PRId64
                          " for operand %d, which does not broadcast with the size %" PRId64 " that it had before",
                          name, t->shape[d], number, *size))
            return false;
        if (*size == 1) *size = t->shape[d];
    }
    return true;
}

// ---- Terms

// t, whose dimension d has the label order[d].
static term sorted_term(rush_tensor *t, const rush_dims *order) {
    labels all = 0;
    int64_t dims[RUSH_MAX_DIMS];
    bool moves = false;
    for (int d = 0; d < order->count; d++) all |= bit((int)order->items[d]);
    for (int d = 0; d < order->count; d++) {
        int place = dim_of(all, (int)order->items[d]);
        dims[place] = d;
        moves |= place != d;
    }
    return (term){moves ? rush_permute(t, (rush_ints){dims, order->count}) : t, all};
}

static void remove_item(rush_dims *dims, int at) {
    memmove(dims->items + at, dims->items + at + 1, (--dims->count - at) * sizeof *dims->items);
}

// Drops the dimensions that only broadcast, and takes a diagonal for each repeated subscript.
static term make_term(const labelling *l, const subscripts *s, rush_tensor *operand) {
    rush_tensor *t = operand;
    rush_dims order = {0};
    for (int d = 0; d < s->count; d++) {
        int label = l->label_of[s->items[d]], twin = 0;
        while (twin < order.count && order.items[twin] != label) twin++;
        if (operand->shape[d] != l->sizes[label]) {
            t = rush_squeeze_with(t, RUSH_INTS(order.count));
            continue;
        }
        if (twin < order.count) {
            t = rush_movedim(rush_diagonal_with(t, 0, twin, order.count), RUSH_INTS(-1), RUSH_INTS(order.count - 1));
            remove_item(&order, twin);
        }
        rush_push_dim(&order, label);
    }
    return sorted_term(t, &order);
}

static term summed(term t, labels set, rush_dtype dtype) {
    rush_dims dims = {0};
    for (labels left = set; left; left &= left - 1) rush_push_dim(&dims, dim_of(t.labels, lowest(left)));
    return set ? (term){rush_sum_with(t.tensor, rush_ints_of(&dims), false, dtype), t.labels & ~set} : t;
}

static double volume(const labelling *l, labels set) {
    double product = 1;
    for (; set; set &= set - 1) product *= (double)l->sizes[lowest(set)];
    return product;
}

// ---- Multiplying two terms

// The term with a dimension of size 1 for each label in `all` that it lacks.
static rush_tensor *aligned(const labelling *l, term t, labels all) {
    if (t.labels == all) return t.tensor;
    rush_dims shape = {0};
    for (; all; all &= all - 1) rush_push_dim(&shape, t.labels & bit(lowest(all)) ? l->sizes[lowest(all)] : 1);
    return rush_view(t.tensor, rush_ints_of(&shape));
}

// The batch keeps its dimensions, since a matrix product takes any strides there.
static rush_tensor *as_matrices(const labelling *l, term t, labels batch, labels rows, labels columns) {
    rush_dims order = {0}, shape = {0};
    const labels groups[] = {batch, rows, columns};
    for (int g = 0; g < 3; g++) {
        if (g) rush_push_dim(&shape, 1);
        for (labels left = groups[g]; left; left &= left - 1) {
            rush_push_dim(&order, dim_of(t.labels, lowest(left)));
            if (g) shape.items[shape.count - 1] *= l->sizes[lowest(left)];
            else rush_push_dim(&shape, l->sizes[lowest(left)]);
        }
    }
    return rush_reshape(rush_permute(t.tensor, rush_ints_of(&order)), rush_ints_of(&shape));
}

static term multiply(const labelling *l, term a, term b, labels needed) {
    const labels only_a = a.labels & ~b.labels, only_b = b.labels & ~a.labels;
    if (only_a && only_b && only_b < bit(lowest(only_a))) return multiply(l, b, a, needed);  // which comes out in order
    const labels all = a.labels | b.labels, inner = all & ~needed, batch = a.labels & b.labels & needed;
    const labels groups[] = {batch, only_a, only_b};
    // Many short dot products are quicker as one product and one sum, except that half types would round twice.
    bool dots = batch && a.labels == b.labels && a.tensor->dtype == b.tensor->dtype && !rush_is_half(a.tensor->dtype) &&
                a.tensor->dtype != RUSH_BOOL && volume(l, inner) < 128;
    if (dots || volume(l, inner) == 1) {
        rush_tensor *product = rush_mul(aligned(l, a, all), aligned(l, b, all));
        return summed((term){product, all}, inner, rush_dtype_of(product));
    }
    rush_dims order = {0}, shape = {0};
    for (int g = 0; g < 3; g++) {
        for (labels left = groups[g]; left; left &= left - 1) {
            rush_push_dim(&order, lowest(left));
            rush_push_dim(&shape, l->sizes[lowest(left)]);
        }
    }
    rush_tensor *product =
        rush_matmul(as_matrices(l, a, batch, groups[1], inner), as_matrices(l, b, batch, inner, groups[2]));
    return sorted_term(rush_view(product, rush_ints_of(&shape)), &order);
}

// ---- The order of the products

static labels needed_besides(const labelling *l, const term *terms, int count, int i, int j) {
    labels needed = l->kept;
    for (int k = 0; k < count; k++) needed |= k == i || k == j ? 0 : terms[k].labels;
    return needed;
}

// The pair with the fewest multiplications and results, except that an outer product, which only grows, comes last.
static void choose_pair(const labelling *l, const term *terms, int count, int *first, int *second) {
    double least = INFINITY;
    *first = 0;
    *second = 1;
    for (int i = 0; count > 2 && i < count; i++) {
        for (int j = i + 1; j < count; j++) {
            labels a = terms[i].labels, b = terms[j].labels;
            if (a && b && !(a & b)) continue;
            double cost = volume(l, a | b) + volume(l, (a | b) & needed_besides(l, terms, count, i, j));
            if (cost < least) {
                least = cost;
                *first = i;
                *second = j;
            }
        }
    }
}

static rush_tensor *einsum(const rush_call *c) {
    int count = c->n_in;
    if (!RUSH_CHECK(count, RUSH_VALUE_ERROR, "there must be at least one operand")) return NULL;
    labelling l;
    subscripts *operands = rush_scratch(count, sizeof *operands);
    term *terms = rush_scratch(count, sizeof *terms);
    if (rush_pending() || !parse(&l, operands, ((const einsum_attrs *)c->attrs)->equation, (rush_list){c->in, count}))
        return NULL;
    for (int i = 0; i < count; i++) {
        if (!measure(&l, &operands[i], c->in[i], i)) return NULL;
    }
    for (int i = 0; i < count; i++) terms[i] = make_term(&l, &operands[i], c->in[i]);
    // A sum of integers over a label that one operand has to itself is int64, and then so is the result.
    bool widens = false;
    for (int i = 0; i < count; i++) {
        terms[i] = summed(terms[i], terms[i].labels & ~needed_besides(&l, terms, count, i, i), RUSH_AUTO);
        widens |= terms[i].tensor && terms[i].tensor->dtype != c->in[i]->dtype;
    }
    for (int i = 0; widens && i < count; i++) {
        if (!rush_is_inexact(c->in[i]->dtype)) terms[i].tensor = rush_cast(terms[i].tensor, RUSH_INT64);
    }
    for (int i, j; count > 1 && !rush_pending(); count--) {
        choose_pair(&l, terms, count, &i, &j);
        terms[i] = multiply(&l, terms[i], terms[j], needed_besides(&l, terms, count, i, j));
        memmove(terms + j, terms + j + 1, (count - j - 1) * sizeof *terms);
    }
    return terms[0].tensor == c->in[0] ? rush_view_as(c->in[0], c->in[0]) : terms[0].tensor;
}

// Only a contraction is narrowed: a letter that two operands have and the result lacks.
static rush_dtype einsum_autocast(const rush_call *c) {
    const char *equation = ((const einsum_attrs *)c->attrs)->equation, *arrow = strstr(equation, "->");
    const char *end = arrow ? arrow : equation + strlen(equation);
    for (const char *at = equation; at < end; at++) {
        const char *comma = memchr(at, ',', end - at);
        bool is_letter = (*at | 32) >= 'a' && (*at | 32) <= 'z';
        if (is_letter && comma && memchr(comma, *at, end - comma) && !strchr(end, *at)) return rush_autocast_to_half(c);
    }
    return RUSH_AUTO;
}
RUSH_OP(einsum, "einsum(str equation, Tensor[] operands) [functional]", .takes_complex = true, .compose = einsum,
        .autocast = einsum_autocast);

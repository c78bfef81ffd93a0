// A tensor as text, laid out as PyTorch lays it out.
#include <stdio.h>

#include "kernels/simd/half.h"
#include "autograd/autograd.h"

enum { INDENT = sizeof "tensor(" - 1, MOST_DIGITS = 64, CELL = 400 };

static rush_print_options options = {
    .precision = 4, .edge_items = 3, .line_width = 80, .threshold = 1000, .scientific = -1};

rush_print_options rush_get_print_options(void) { return options; }

void rush_set_print_options(rush_print_options o) {
    if (RUSH_CHECK(o.precision >= 0 && o.precision <= MOST_DIGITS && o.edge_items >= 0, RUSH_VALUE_ERROR,
                   "set_printoptions: precision %d must be from 0 to %d, and edgeitems %d not negative", o.precision,
                   MOST_DIGITS, o.edge_items))
        options = o;
}

// How real numbers are written. The two parts of complex numbers have one each.
typedef struct {
    bool whole_numbers, scientific;
    double smallest, largest;  // of the magnitudes that are finite and not zero
    int width;
} style;

typedef struct printer {
    rush_tensor cursor;  // the tensor, with its offset at the element in hand
    rush_print_options options;
    bool summarised;
    style styles[2];
    int part;  // of a complex element: the one in hand
    rush_buffer text;
} printer;

// The next index to show along a dimension; a jump means that some were left out.
static int64_t next_shown(const printer *p, int64_t i, int64_t size) {
    int64_t edge = p->options.edge_items;
    return p->summarised && size > 2 * edge && i == edge ? size - edge : i;
}

static void visit_shown(printer *p, int dim, int64_t offset, void (*visit)(printer *)) {
    p->cursor.offset = offset;
    if (dim == p->cursor.ndim) {
        visit(p);
        return;
    }
    int64_t size = p->cursor.shape[dim];
    for (int64_t i = 0; (i = next_shown(p, i, size)) < size; i++)
        visit_shown(p, dim + 1, offset + i * p->cursor.strides[dim], visit);
}

// ---- One element

static double value_in_hand(const printer *p) {
    if (!p->part) return rush_first_double(&p->cursor);
    const void *parts = rush_read(&p->cursor);
    if (p->cursor.dtype == RUSH_COMPLEX32) return rush_from_float16(((const uint16_t *)parts)[1]);
    return p->cursor.dtype == RUSH_COMPLEX64 ? ((const float *)parts)[1] : ((const double *)parts)[1];
}

static int format(const printer *p, char *cell) {
    if (p->cursor.dtype == RUSH_BOOL)
        return snprintf(cell, CELL, "%s", rush_first_integer(&p->cursor) ? "True" : "False");
    if (p->cursor.dtype == RUSH_UINT64)
        return snprintf(cell, CELL, "%" PRIu64, (uint64_t)rush_first_integer(&p->cursor));
    if (!rush_is_inexact(p->cursor.dtype)) return snprintf(cell, CELL, "%" PRId64, rush_first_integer(&p->cursor));
    double x = value_in_hand(p);
    if (!isfinite(x)) return snprintf(cell, CELL, "%s", isnan(x) ? "nan" : x > 0 ? "inf" : "-inf");
    const style *s = &p->styles[p->part];
    if (s->scientific) return snprintf(cell, CELL, "%.*e", p->options.precision, x);
    return s->whole_numbers ? snprintf(cell, CELL, "%.0f.", x) : snprintf(cell, CELL, "%.*f", p->options.precision, x);
}

static bool sets_the_style(const printer *p) {
    double x = value_in_hand(p);
    return !rush_is_inexact(p->cursor.dtype) || (isfinite(x) && x != 0);
}

static void note_magnitude(printer *p) {
    double size = fabs(value_in_hand(p));
    style *s = &p->styles[p->part];
    if (!sets_the_style(p)) return;
    s->smallest = fmin(s->smallest, size);
    s->largest = fmax(s->largest, size);
    s->whole_numbers &= size == ceil(size);
}

static void note_width(printer *p) {
    char cell[CELL];
    style *s = &p->styles[p->part];
    if (sets_the_style(p)) s->width = (int)rush_larger(s->width, format(p, cell));
}

static void print_element(printer *p) {
    char cell[CELL];
    p->part = 0;
    format(p, cell);
    rush_buffer_printf(&p->text, "%*s", p->styles[0].width, cell);
    if (!rush_is_complex(p->cursor.dtype)) return;
    p->part = 1;
    format(p, cell);
    rush_buffer_printf(&p->text, "%s%sj", *cell == '-' ? "" : "+", cell);
}

// ---- The nested brackets

static void new_line(printer *p, int count, int indent) {
    rush_buffer_printf(&p->text, ",");
    while (count--) rush_buffer_printf(&p->text, "\n");
    rush_buffer_printf(&p->text, "%*s", indent, "");
}

static void separate(printer *p, int dim, int64_t written) {
    int width = p->styles[0].width + (rush_is_complex(p->cursor.dtype) ? p->styles[1].width + 1 : 0);
    int64_t per_line = rush_larger((p->options.line_width - INDENT - dim) / (width + 2), 1);
    int below = p->cursor.ndim - dim - 1;
    if (written && (below || written % per_line == 0)) new_line(p, below ? below : 1, INDENT + dim + 1);
    else if (written) rush_buffer_printf(&p->text, ", ");
}

static void print_from(printer *p, int dim, int64_t offset) {
    p->cursor.offset = offset;
    if (dim == p->cursor.ndim) {
        print_element(p);
        return;
    }
    rush_buffer_printf(&p->text, "[");
    for (int64_t i = 0, written = 0, size = p->cursor.shape[dim]; i < size && !rush_pending(); i++) {
        if (next_shown(p, i, size) != i) {
            separate(p, dim, written++);
            rush_buffer_printf(&p->text, "%s", dim == p->cursor.ndim - 1 && i ? " ..." : "...");
            if ((i = next_shown(p, i, size)) == size) break;
        }
        separate(p, dim, written++);
        print_from(p, dim + 1, offset + i * p->cursor.strides[dim]);
    }
    rush_buffer_printf(&p->text, "]");
}

static void print_values(printer *p, const rush_tensor *t) {
    for (p->part = 0; p->part <= rush_is_complex(t->dtype); p->part++) {
        style *s = &p->styles[p->part];
        *s = (style){.whole_numbers = true, .smallest = INFINITY, .width = 1};
        visit_shown(p, 0, t->offset, note_magnitude);
        bool wide_range = s->largest / s->smallest > 1000 || s->largest > 1e8 || s->smallest < 1e-4;
        s->scientific = p->options.scientific < 0 ? wide_range : p->options.scientific;
        visit_shown(p, 0, t->offset, note_width);
    }
    print_from(p, 0, t->offset);
}

// ---- What follows the values

static void add_suffix(printer *p, int *line_length, const char *key, const char *value, const char *end) {
    int length = (int)(strlen(key) + strlen(value) + strlen(end));
    if (*line_length + length + 2 > p->options.line_width) {
        new_line(p, 1, *line_length = INDENT);
    } else {
        rush_buffer_printf(&p->text, ", ");
        *line_length += 2;
    }
    rush_buffer_printf(&p->text, "%s%s%s", key, value, end);
    *line_length += length;
}

static void print_suffixes(printer *p, rush_tensor *t) {
    int line_length = 2;
    for (size_t i = p->text.size; i > 0 && p->text.data[i - 1] != '\n'; i--) line_length++;
    if (!t->numel && t->ndim != 1) {
        rush_short_text size = rush_show_ints(rush_shape_of(t));
        size.text[strlen(size.text) - 1] = '\0';
        add_suffix(p, &line_length, "size=(", size.text + 1, ")");
    }
    bool implied =
        t->dtype == rush_default_dtype() || (t->numel && (t->dtype == RUSH_INT64 || t->dtype == RUSH_BOOL ||
                                                          t->dtype == rush_complex_dtype(rush_default_dtype())));
    if (!implied) add_suffix(p, &line_length, "dtype=torch.", RUSH_DTYPE(t), "");
    if (rush_pending()) return;
    rush_node *node = rush_grad_fn(t);
    if (rush_take_error().kind) add_suffix(p, &line_length, "grad_fn=<", "Invalid", ">");
    else if (node) add_suffix(p, &line_length, "grad_fn=<", rush_node_name(node).text, ">");
    else if (rush_needs_grad(t)) add_suffix(p, &line_length, "requires_grad=", "True", "");
}

const char *rush_repr(rush_tensor *t) {
    if (rush_pending() || !RUSH_CHECK(t, RUSH_VALUE_ERROR, "repr: the tensor is NULL")) return "<error>";
    while (t->batched && t->inner) t = t->inner;  // inside vmap, the whole batch
    const rush_tensor *v = rush_resolved_data(t);
    if (!v) return "<error>";
    printer p = {
        .cursor = {.dtype = v->dtype, .ndim = v->ndim, .shape = v->shape, .strides = v->strides, .storage = v->storage},
        .options = options,
        .summarised = t->numel > options.threshold};
    rush_buffer_printf(&p.text, "tensor(%s", t->numel ? "" : "[]");
    if (t->numel) print_values(&p, v);
    print_suffixes(&p, t);
    rush_buffer_printf(&p.text, ")");
    return rush_finish_text(&p.text, "<error>");
}

// Turns the rows of op_cases.def into functions, and makes their inputs.
#include "op_cases.h"

#include "cases/linalg.h"
#include "export/capture.h"
#include "call/common.h"

// Several results as one.
static rush_tensor *joined(rush_list list) {
    rush_tensor *all = rush_zeros(RUSH_INTS(0));
    for (int i = 0; i < list.count; i++) all = rush_cat(RUSH_LIST(all, rush_flatten(list.items[i])));
    return all;
}

// The base, after `write` has changed a view of it.
static rush_tensor *written_through(rush_tensor *a, rush_tensor *b,
                                    rush_tensor *(*write)(rush_tensor *, rush_tensor *)) {
    rush_tensor *base = rush_clone(a), *sibling = rush_expand(rush_slice(base, 1, 1, 2), RUSH_INTS(2, 3));
    write(rush_select(rush_t(base), 0, 1), b);
    return rush_mul(base, sibling);
}

static rush_tensor *assigned(rush_tensor *a, rush_key key, rush_tensor *value) {
    rush_tensor *result = rush_clone(a);
    return rush_assign(result, key, value) ? result : NULL;
}

static rush_tensor *stepped(rush_tensor *a, bool adam) {
    rush_tensor *p = rush_clone(rush_detach(a));
    rush_optim *optim =
        adam ? rush_adam(RUSH_LIST(p), rush_adam_defaults()) : rush_sgd(RUSH_LIST(p), (rush_sgd_options){0.1, 0.9});
    rush_set_grad(p, rush_ones_like(p));
    rush_clip_grad_norm(RUSH_LIST(p), 1, 2);
    rush_step(optim);
    rush_optim_free(optim);
    return p;
}

#define I RUSH_INTS
#define N rush_number
#define COPY(t) rush_clone(t)
#define MASK rush_gt(LONGS(1, 0, 1), rush_integer(0))
#define GRID rush_view(LONGS(2, 0, 1, 1), I(2, 2))
#define REGION rush_view(DOUBLES(0, 0.5, 1, 3.5, 4.5), I(1, 5))
#define COO(values) rush_sparse_coo_tensor(rush_view(LONGS(1, 0, 1, 1, 2, 1, 0, 2), I(2, 4)), values, RUSH_NO_INTS)
#define CSR(values) rush_sparse_csr_tensor(LONGS(0, 1, 3), LONGS(2, 0, 2), values, I(2, 3))
#define CSC(values) rush_sparse_csc_tensor(LONGS(0, 1, 3), LONGS(2, 0, 2), values, I(3, 2))
#define NAME_(family, line) family##_case_at_##line
#define NAME_IN(family, line) NAME_(family, line)
#define NAME(line) NAME_IN(FAMILY, line)

#define ROW(inputs, differentiable, text, ...) \
    static rush_tensor *NAME(__LINE__)(rush_tensor * a, rush_tensor * b, rush_tensor * c) { return __VA_ARGS__; }
#define SMOOTH(inputs, ...) ROW(inputs, true, #__VA_ARGS__, __VA_ARGS__)
#define OTHER(inputs, ...) ROW(inputs, false, #__VA_ARGS__, __VA_ARGS__)
#include "op_cases.def"
#define FAMILY sparse
#include "cases/sparse.def"
#undef FAMILY
#undef ROW

#define ROW(inputs, differentiable, text, ...) {text, inputs, NAME(__LINE__), differentiable},
op_case op_cases[] = {
#include "op_cases.def"
    {NULL},
};

#define FAMILY sparse
const op_case sparse_cases[] = {
#include "cases/sparse.def"
    {NULL},
};

const op_case *next_of_all_cases(const op_case *c) {
    return c + 1 == &op_cases[RUSH_LENGTH(op_cases) - 1] ? sparse_cases : c + 1;
}

int make_inputs(const op_case *c, rush_dtype dtype, rush_tensor **inputs) {
    int count = 0;
    rush_manual_seed(1);
    for (char *at = (char *)c->inputs; *at; at += *at == ' ') {
        rush_dims shape = {0};
        double low = *at == '+' ? (at++, 0.1) : -0.9;
        for (at += *at == '.'; *at && *at != ' '; at += *at == 'x') rush_push_dim(&shape, strtol(at, &at, 10));
        rush_tensor *values = rush_uniform_with_(rush_zeros_with(rush_ints_of(&shape), RUSH_FLOAT64), low, 0.9, NULL);
        inputs[count++] = rush_set_requires_grad(rush_to(values, dtype), true);
    }
    for (int i = count; i < CASE_INPUTS; i++) inputs[i] = NULL;
    return count;
}

rush_tensor *run_case(const op_case *c, rush_tensor *const *inputs) {
    rush_manual_seed(2);
    return c->call(inputs[0], inputs[1], inputs[2]);
}

rush_program *export_case(const op_case *c, rush_tensor *const *inputs) {
    rush_program *p = rush_new_program();
    rush_capture capture;
    rush_tensor *stand_ins[CASE_INPUTS] = {NULL};
    if (rush_begin_capture(&capture, p)) {
        for (int i = 0; i < CASE_INPUTS && inputs[i] && !rush_pending(); i++) {
            stand_ins[i] = rush_stand_in_for(inputs[i], false);
            rush_placeholder *placeholder = rush_add_placeholder(
                p, i ? RUSH_INPUT_PLACEHOLDER : RUSH_PARAMETER_PLACEHOLDER, (char[]){(char)('a' + i), 0}, inputs[i]);
            if (placeholder) rush_trace_placeholder(&capture, placeholder, stand_ins[i]);
        }
        rush_thread.dispatch.capture = &capture;
        if (rush_end_capture(&capture, RUSH_LIST(run_case(c, stand_ins)))) return p;
    }
    rush_program_free(p);
    return NULL;
}

bool has_every_case = true;

static bool lacks_lapack(const op_case *c) {
    rush_tensor *inputs[CASE_INPUTS];
    rush_scope scope = rush_enter();
    make_inputs(c, RUSH_FLOAT64, inputs);
    rush_tensor *result = run_case(c, inputs);
    if (c->differentiable) rush_backward(rush_sum(result));
    rush_leave(scope);
    return strstr(rush_take_error().message, "LAPACK was not found");
}

int drop_cases_that_cannot_run(void) {
    const bool is_under_wine = getenv("RUSHLIGHT_TEST_UNDER_WINE");
    op_case *kept = op_cases, *c = op_cases;
    for (; c->text; c++) {
        if (!(is_under_wine && strstr(c->text, "Z(")) && !lacks_lapack(c)) *kept++ = *c;
    }
    *kept = *c;
    has_every_case = kept == c;
    return (int)(c - kept);
}

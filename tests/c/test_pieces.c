// With pieces of one element, every row of the op table is a large call. It must give what it gives whole.
#include "op_cases.h"
#include "tensor/pieces.h"

// The result without autograd, and then with it the gradient of each input.
static int results_with(int64_t piece, const op_case *c, rush_dtype dtype, bool transposed, rush_tensor **results) {
    rush_tensor *inputs[CASE_INPUTS];
    const int64_t usual = rush_piece_elements;
    const int count = make_inputs(c, dtype, inputs);
    for (int k = 0; transposed && k < count; k++) {
        if (inputs[k]->ndim < 2) continue;
        rush_tensor *copy = rush_contiguous(rush_transpose(rush_detach(inputs[k]), 0, -1));
        inputs[k] = rush_set_requires_grad(rush_detach(rush_transpose(copy, 0, -1)), true);
    }
    rush_piece_elements = piece;
    rush_set_grad_enabled(false);
    results[0] = run_case(c, inputs);
    rush_set_grad_enabled(true);
    rush_list grads = {0};
    if (c->differentiable)
        grads = rush_gradients(RUSH_LIST(rush_sum(rush_sin(run_case(c, inputs)))), (rush_list){0},
                               (rush_list){inputs, count}, RUSH_MATERIALIZE_GRADS);
    rush_piece_elements = usual;
    for (int k = 0; k < grads.count; k++) results[1 + k] = grads.items[k];
    return 1 + grads.count;
}

static void check_row(const op_case *c, rush_dtype dtype, bool transposed, double tolerance) {
    rush_scope scope = rush_enter();
    rush_tensor *whole[1 + CASE_INPUTS], *cut[1 + CASE_INPUTS];
    const int count = results_with(rush_piece_elements, c, dtype, transposed, whole);
    if (rush_take_error().kind == RUSH_OK) {  // some rows view their inputs in a way that needs them contiguous
        results_with(1, c, dtype, transposed, cut);
        const rush_error error = rush_take_error();
        CHECK_THAT(!error.kind, "%s fails in pieces: %s", c->text, error.message);
        for (int k = 0; !error.kind && k < count; k++)
            CHECK_THAT(cut[k]->dtype == whole[k]->dtype && rush_same_shape(cut[k], whole[k]) &&
                           rush_same_strides(cut[k], whole[k]->strides) && difference(cut[k], whole[k]) <= tolerance,
                       "%s: result %d differs in pieces, for %s", c->text, k, rush_dtype_name(dtype));
    }
    rush_leave(scope);
}

TEST(pieces_give_the_whole_result) {
    for (const op_case *c = op_cases; c->text; c++) {
        for (int transposed = 0; transposed < 2; transposed++) {
            check_row(c, RUSH_FLOAT64, transposed, 1e-12);
            check_row(c, RUSH_FLOAT16, transposed, 4e-3);
        }
    }
}

// Custom ops and autocast, from C.
#include "check.h"

static int kernel_calls;

static rush_list scale_kernel(const rush_op_call *call) {
    kernel_calls++;
    return rush_keep(RUSH_LIST(rush_mul(call->inputs.items[0], call->inputs.items[1])));
}
static rush_list like_first(const rush_op_call *call) {
    return rush_keep(RUSH_LIST(rush_empty_like(call->inputs.items[0])));
}
static rush_list scale_backward(rush_context *c, rush_list grads) {
    return rush_keep(RUSH_LIST(rush_mul(grads.items[0], c->saved.items[1]), NULL, NULL));
}
static rush_list scale_jvp(rush_context *c, rush_list tangents) {
    return rush_keep(RUSH_LIST(rush_mul(tangents.items[0], c->saved_for_jvp.items[1])));
}

static const rush_custom_op *define_scale(rush_dtype autocast) {
    const rush_op_rules rules = {
        .kernel = scale_kernel, .fake = like_first, .backward = scale_backward, .jvp = scale_jvp, .autocast = autocast};
    return rush_define_op("test::scale(Tensor x, float by=1., *, Tensor? unused=None) -> Tensor", rules);
}

static rush_list call(const rush_custom_op *op, rush_list inputs) {
    return rush_call_op(op, (rush_op_call){.inputs = inputs});
}
static rush_list triple(rush_list in, void *op) { return call(op, RUSH_LIST(in.items[0], rush_number(3), NULL)); }

TEST(a_custom_op_works_under_each_transform) {
    void *op = (void *)define_scale(RUSH_AUTO);
    rush_tensor *x = DOUBLES(1, 2), *slopes = rush_diag(DOUBLES(3, 3));
    CHECK_EQUAL(rush_at(rush_jacobian(triple, op, RUSH_LIST(x), RUSH_REVERSE_MODE), 0), slopes);
    CHECK_EQUAL(rush_at(rush_jacobian(triple, op, RUSH_LIST(x), RUSH_FORWARD_MODE), 0), slopes);
    CHECK_EQUAL(rush_at(rush_vmap(triple, op, RUSH_LIST(x), (rush_vmap_options){0}), 0), DOUBLES(3, 6));
    CHECK(rush_is_meta(rush_at(triple(RUSH_LIST(rush_to_meta(x)), op), 0)));
}

TEST(a_replay_runs_the_kernel_again) {
    rush_compiled *compiled = rush_compile(triple, (void *)define_scale(RUSH_AUTO), RUSH_STATIC);
    kernel_calls = 0;
    for (int i = 0; i < 5; i++)
        CHECK_EQUAL(rush_at(rush_call_compiled(compiled, RUSH_LIST(DOUBLES(i, 1))), 0), DOUBLES(3 * i, 3));
    CHECK(kernel_calls == 5);
    rush_compiled_free(compiled);
    rush_reset_compiler();
}

static rush_list clear_kernel(const rush_op_call *call) {
    for (int i = 0; i < call->lengths.items[0]; i++) *(double *)rush_data(call->inputs.items[i]) = 0;
    return (rush_list){0};
}

TEST(a_declared_write_is_counted) {
    const rush_custom_op *op = rush_define_op("test::clear(Tensor(a!)[] all) -> ()", (rush_op_rules){clear_kernel});
    rush_tensor *factor = DOUBLES(5), *loss = rush_sum(rush_mul(rush_set_requires_grad(DOUBLES(1), true), factor));
    rush_call_op(op, (rush_op_call){.inputs = RUSH_LIST(DOUBLES(2), factor), .lengths = RUSH_INTS(2)});
    CHECK_EQUAL(factor, DOUBLES(0));
    CHECK_ERROR(rush_backward(loss), RUSH_RUNTIME_ERROR, "inplace");
}

TEST(calls_and_schemas_are_checked) {
    const rush_custom_op *op = define_scale(RUSH_AUTO);
    rush_tensor *x = DOUBLES(1);
    CHECK_ERROR(call(op, RUSH_LIST(x, x, NULL)), RUSH_RUNTIME_ERROR, "test::scale: 'by' must be a float");
    CHECK_ERROR(call(op, RUSH_LIST(NULL, rush_number(1), NULL)), RUSH_RUNTIME_ERROR, "'x' must be a tensor, not None");
    CHECK_ERROR(call(op, RUSH_LIST(x)), RUSH_RUNTIME_ERROR, "'by' is missing");
    CHECK_ERROR(call(op, RUSH_LIST(x, rush_number(1), x, x)), RUSH_RUNTIME_ERROR, "more arguments");
    const char *whole = "test::cut(Tensor(a!)? x, int[2][] y, str z=\"a,\\\")\") -> (Tensor";
    for (size_t length = 0; length <= strlen(whole); length++) {
        char cut[100] = "";
        memcpy(cut, whole, length);
        CHECK_ERROR(rush_define_op(cut, (rush_op_rules){0}), RUSH_VALUE_ERROR, "needs");
    }
}

TEST(autocast_converts_the_inputs_of_outermost_calls) {
    rush_tensor *w = rush_set_requires_grad(rush_ones(RUSH_INTS(2, 2)), true);
    void *op = (void *)define_scale(RUSH_FLOAT32);
    CHECK(rush_set_autocast(RUSH_BFLOAT16) == RUSH_AUTO);
    rush_tensor *product = rush_matmul(w, w), *loss = rush_mse_loss(product, product);
    CHECK(rush_dtype_of(product) == RUSH_BFLOAT16 && rush_dtype_of(loss) == RUSH_FLOAT32);
    CHECK(rush_dtype_of(rush_at(triple(RUSH_LIST(product), op), 0)) == RUSH_FLOAT32);
    CHECK(rush_dtype_of(rush_linalg_matrix_exp(w)) == RUSH_FLOAT32);
    rush_backward(rush_sum(product));
    CHECK(rush_dtype_of(rush_get_grad(w)) == RUSH_FLOAT32);
    CHECK_ERROR(rush_set_autocast(RUSH_INT8), RUSH_VALUE_ERROR, "RUSH_BFLOAT16");
    CHECK(rush_set_autocast(RUSH_AUTO) == RUSH_BFLOAT16);
    CHECK(rush_dtype_of(rush_matmul(w, w)) == RUSH_FLOAT32);
}

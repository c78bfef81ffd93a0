// The C interface's own contracts: scopes, sticky errors, borrowed memory, autograd's calls and the random stream.
#include "check.h"

static rush_tensor *leaf(void) { return rush_set_requires_grad(DOUBLES(1, 2, 3), true); }

TEST(a_scope_frees_all_but_what_is_handed_out_or_retained) {
    int64_t before = rush_live_blocks;
    rush_scope outer = rush_enter(), inner = rush_enter();
    rush_tensor *kept = rush_retain(DOUBLES(1, 2)), *handed = rush_leave_with(inner, rush_add(kept, DOUBLES(3, 4)));
    CHECK_EQUAL(handed, DOUBLES(4, 6));
    CHECK(rush_leave(outer) && rush_live_blocks > before && rush_item(rush_leave_with(outer, rush_sum(kept))) == 3);
    rush_release(kept);
    rush_leave(outer);
    CHECK(rush_live_blocks == before);
}

TEST(the_first_error_sticks_and_protects_the_weights) {
    rush_tensor *w = rush_set_requires_grad(rush_ones(RUSH_INTS(128, 784)), true);
    rush_optim *optim = rush_sgd(RUSH_LIST(w), rush_sgd_defaults());
    rush_set_grad(w, rush_ones_like(w));
    rush_scope scope = rush_enter();
    rush_tensor *loss = rush_sum(rush_gelu(rush_linear(rush_ones(RUSH_INTS(64, 780)), w, NULL)));
    bool anything_ran = loss || rush_backward(loss) || rush_step(optim) || !isnan(rush_item(loss)) || rush_leave(scope);
    CHECK_ERROR(rush_optim_free(optim), RUSH_RUNTIME_ERROR,
                "linear: input [64, 780] needs 784 columns to match weight [128, 784]");
    CHECK(!anything_ran && rush_item(rush_min(w)) == 1 && rush_take_error().kind == RUSH_OK);
}

TEST(bad_input_names_the_op_and_the_values) {
    rush_tensor *x = rush_ones(RUSH_INTS(2, 3));
    CHECK_ERROR(rush_add(x, NULL), RUSH_VALUE_ERROR, "add: tensor argument 2 is NULL");
    CHECK_ERROR(rush_cat(RUSH_LIST(x, NULL)), RUSH_VALUE_ERROR, "cat: tensor argument 2 is NULL");
    CHECK_ERROR(rush_add(x, rush_t(x)), RUSH_RUNTIME_ERROR, "add: shapes [2, 3] and [3, 2]");
    CHECK_ERROR(rush_softmax(x, 2), RUSH_INDEX_ERROR, "softmax: dimension 2 is out of range [-2, 1]");
    CHECK_ERROR(rush_embedding(LONGS(0, 7), x), RUSH_INDEX_ERROR, "embedding: index 7");
    CHECK_ERROR(rush_to(x, 99), RUSH_TYPE_ERROR, "99 is not a dtype");
    CHECK_ERROR(rush_sum_with(x, RUSH_NO_INTS, false, 99), RUSH_TYPE_ERROR, "99 is not a dtype");
    CHECK_ERROR(rush_zeros(RUSH_INTS(1ll << 40, 1ll << 40)), RUSH_RUNTIME_ERROR, "overflows");
    CHECK_ERROR(rush_zeros(RUSH_INTS(PTRDIFF_MAX / 4)), RUSH_OUT_OF_MEMORY, "zeros: out of memory");
    CHECK_ERROR(rush_zeros(RUSH_NO_INTS), RUSH_VALUE_ERROR, "size");
    CHECK_ERROR(rush_to_data(x, (float[5]){0}, 5, RUSH_FLOAT32), RUSH_VALUE_ERROR, "room for 5");
    CHECK_ERROR(rush_gelu_with(x, NULL), RUSH_VALUE_ERROR, "approximate");
    CHECK(rush_item(rush_sum(x)) == 6);
}

static void count_release(void *count) { ++*(int *)count; }

TEST(borrowed_memory_is_shared_and_released_once) {
    float data[6] = {0, 1, 2, 3, 4, 5};
    int32_t copy[3];
    int released = 0;
    rush_scope scope = rush_enter();
    rush_tensor *column = rush_leave_with(
        scope,
        rush_select(rush_from_memory(data, RUSH_INTS(3, 2), NULL, RUSH_FLOAT32, count_release, &released), 1, 1));
    CHECK(rush_to_data(rush_mul_(column, rush_number(10)), copy, 3, RUSH_INT32) && copy[2] == 50 && data[3] == 30 &&
          released == 0);
    rush_leave(scope);
    CHECK_ERROR(rush_from_memory(data, RUSH_INTS(-1), NULL, RUSH_FLOAT32, count_release, &released), RUSH_RUNTIME_ERROR,
                "negative");
    CHECK(released == 2);
}

TEST(numbers_promote_like_python_s) {
    rush_tensor *half = rush_ones_with(RUSH_INTS(2), RUSH_FLOAT16), *bytes = rush_ones_with(RUSH_INTS(2), RUSH_UINT8);
    CHECK(rush_dtype_of(rush_mul(half, rush_number(2))) == RUSH_FLOAT16 &&
          rush_dtype_of(rush_add(bytes, rush_integer(2))) == RUSH_UINT8);
    CHECK(rush_dtype_of(rush_mul(bytes, rush_number(2))) == RUSH_FLOAT32 &&
          rush_promote_types(RUSH_UINT8, RUSH_INT8) == RUSH_INT16);
}

TEST(tensors_print_as_in_pytorch) {
    CHECK_TEXT(rush_repr(rush_view(LONGS(1, -20, 3, 4), RUSH_INTS(2, 2))), "tensor([[  1, -20],\n        [  3,   4]])");
    CHECK_TEXT(rush_repr(rush_div(leaf(), rush_number(4))),
               "tensor([0.2500, 0.5000, 0.7500], dtype=torch.float64, grad_fn=<DivBackward0>)");
}

TEST(derivatives_of_any_order) {
    rush_tensor *x = leaf(), *y = rush_pow(x, rush_number(5));
    for (int order = 0; order < 4; order++)
        y = rush_at(
            rush_gradients(RUSH_LIST(rush_sum(y)), (rush_list){0}, RUSH_LIST(x), RUSH_CREATE_GRAPH | RUSH_RETAIN_GRAPH),
            0);
    CHECK_CLOSE(y, DOUBLES(120, 240, 360), 1e-14);
    CHECK(!rush_get_grad(x));
}

TEST(misused_graphs_are_errors) {
    rush_tensor *x = leaf(), *y = rush_exp(x), *loss = rush_sum(rush_mul(x, x));
    CHECK(rush_backward_with(RUSH_LIST(loss), (rush_list){0}, (rush_list){0}, RUSH_RETAIN_GRAPH) &&
          rush_backward(loss));
    CHECK_EQUAL(rush_get_grad(x), DOUBLES(4, 8, 12));
    CHECK_ERROR(rush_backward(loss), RUSH_RUNTIME_ERROR, "second time");
    CHECK_ERROR(rush_backward(rush_sum(rush_neg_(y))), RUSH_RUNTIME_ERROR, "modified by an inplace operation");
    CHECK_ERROR(rush_neg_(x), RUSH_RUNTIME_ERROR, "leaf");
    CHECK_ERROR(rush_backward(x), RUSH_RUNTIME_ERROR, "scalar");
}

// x += x * x saves x in a node that x's own history then leads to. The harness checks that it is all freed.
TEST(writing_to_a_saved_tensor_makes_no_cycle) {
    rush_tensor *x = rush_clone(leaf());
    CHECK_EQUAL(rush_add_(x, rush_mul(x, x)), DOUBLES(2, 6, 12));
}

TEST(deep_graphs_need_no_stack) {
    rush_tensor *x = rush_set_requires_grad(DOUBLES(1), true), *y = rush_retain(x);
    for (int i = 0; i < 200000; i++) {
        rush_scope scope = rush_enter();
        rush_tensor *next = rush_retain(rush_mul(y, x));
        rush_release(y);
        y = next;
        rush_leave(scope);
    }
    CHECK(rush_backward(y) && rush_item(rush_get_grad(x)) == 200001);
    rush_release(y);
}

// The expected numbers are PyTorch 2.13's.
TEST_ON_EACH_ISA(the_random_stream_is_pytorch_s) {
    rush_manual_seed(3);
    CHECK_CLOSE(rush_rand(RUSH_INTS(3)), DOUBLES(0.00426352, 0.10556936, 0.28584248), 1e-7);
    rush_manual_seed(3);
    CHECK_CLOSE(rush_slice(rush_randn(RUSH_INTS(20)), 0, 0, 3), DOUBLES(-0.0766, 0.3599, -0.7820), 1e-4);
    rush_manual_seed(3);
    CHECK_EQUAL(rush_randperm(10), LONGS(6, 0, 3, 7, 8, 5, 1, 9, 2, 4));
}

// Attention's kernels against its formula in float64: under, at and over their strips and blocks, with every kind of
// mask.
#include "call/common.h"
#include "check.h"
#include "kernels/extensions.h"

#define I RUSH_INTS

typedef struct {
    int64_t heads, shared, queries, keys, depth, value_depth;
} sizes;

typedef enum { NO_MASK, CAUSAL, WINDOW, PADDING, BY_HEAD, MASKS } masking;

// Some rows of a window see nothing, and some only keys of a later block.
static rush_tensor *make_mask(sizes s, masking kind) {
    rush_tensor *keys = rush_positions(s.keys), *queries = rush_unsqueeze(rush_positions(s.queries), 1);
    if (kind == CAUSAL) return rush_le(keys, queries);
    if (kind == PADDING) return rush_lt(keys, rush_view(LONGS(s.keys / 2 + 1, s.keys), I(2, 1, 1, 1)));
    if (kind == BY_HEAD) return rush_gt(random_normal(I(s.heads, s.queries, s.keys), RUSH_FLOAT32), rush_integer(0));
    rush_tensor *centres = rush_mul(queries, rush_integer(3 * s.keys / (2 * s.queries) + 1));
    return kind == WINDOW ? rush_lt(rush_abs(rush_sub(keys, centres)), rush_integer(s.keys / 4 + 1)) : NULL;
}

static rush_tensor *by_formula(sizes s, rush_tensor *const *in, rush_tensor *mask) {
    rush_tensor *wide[3];
    for (int i = 0; i < 3; i++) {
        wide[i] = rush_to(in[i], RUSH_FLOAT64);
        if (i) wide[i] = rush_repeat_interleave_with(wide[i], rush_integer(s.heads / s.shared), 1, RUSH_NONE);
    }
    rush_tensor *weights =
        rush_exp(rush_scale(rush_matmul(wide[0], rush_matrix_transpose(wide[1])), 1 / sqrt((double)s.depth)));
    if (mask) weights = rush_mul(weights, mask);
    rush_tensor *sums = rush_sum_with(weights, I(-1), true, RUSH_AUTO);
    return rush_matmul(rush_div(weights, rush_add(sums, rush_eq(sums, rush_integer(0)))), wide[2]);
}

static void check_attention(sizes s, masking kind, rush_dtype dtype, double tolerance) {
    const rush_scope scope = rush_enter();
    rush_tensor *in[] = {rush_transpose(random_normal(I(2, s.queries, s.heads, s.depth), dtype), 1, 2),
                         random_normal(I(2, s.shared, s.keys, s.depth), dtype),
                         rush_transpose(random_normal(I(2, s.keys, s.shared, s.value_depth), dtype), 1, 2)};
    for (int i = 0; i < 3; i++) rush_set_requires_grad(in[i], true);
    rush_tensor *mask = make_mask(s, kind), *expected = by_formula(s, in, mask);
    rush_tensor *found = rush_scaled_dot_product_attention_with(in[0], in[1], in[2], kind == CAUSAL ? NULL : mask, 0,
                                                                kind == CAUSAL, NAN, true);
    rush_tensor *grad = rush_randn_like(found);
    const rush_list grads = rush_gradients(RUSH_LIST(found), RUSH_LIST(grad), (rush_list){in, 3}, 0);
    const rush_list wanted =
        rush_gradients(RUSH_LIST(expected), RUSH_LIST(rush_to(grad, RUSH_FLOAT64)), (rush_list){in, 3}, 0);
    for (int i = 0; i < 4; i++) {
        const double error =
            i ? difference(rush_at(grads, i - 1), rush_at(wanted, i - 1)) / 4 : difference(found, expected);
        CHECK_THAT(error < tolerance, "result %d is off by %g: %s, %d queries, %d keys, mask %d", i, error,
                   rush_dtype_name(dtype), (int)s.queries, (int)s.keys, kind);
    }
    rush_leave(scope);
}

static void check_each_size(rush_dtype dtype, double tolerance) {
    static const sizes cases[] = {{1, 1, 1, 1, 1, 1},     {6, 2, 1, 41, 16, 50},  {18, 1, 4, 17, 6, 7},
                                  {2, 1, 2, 1030, 3, 2},  {2, 2, 5, 7, 3, 65},    {4, 2, 8, 16, 34, 16},
                                  {1, 1, 13, 257, 4, 17}, {2, 1, 7, 530, 2, 3},   {1, 1, 97, 64, 8, 4},
                                  {1, 1, 386, 18, 2, 1},  {1, 1, 103, 67, 66, 18}};
    for (int i = 0; i < MASKS * RUSH_LENGTH(cases); i++) check_attention(cases[i / MASKS], i % MASKS, dtype, tolerance);
}

TEST_ON_EACH_ISA(float32_attention) { check_each_size(RUSH_FLOAT32, 1e-5); }
TEST(float64_attention) { check_each_size(RUSH_FLOAT64, 1e-12); }
TEST_ON_EACH_ISA(float16_attention) { check_each_size(RUSH_FLOAT16, 2e-3); }

// With the CPU's dot products if it has them, and otherwise with their emulation if the ISA has one.
TEST_ON_EACH_ISA(bfloat16_attention) {
    if (strcmp(rush_isa(), "scalar") == 0) rush_isa_extensions = RUSH_BFLOAT16_DOTS;
    check_each_size(RUSH_BFLOAT16, 2e-2);
}

TEST_ON_EACH_ISA(causal_blocks_of_keys_follow_one_another) {
    check_attention((sizes){1, 1, 270, 270, 2, 2}, CAUSAL, RUSH_FLOAT32, 1e-5);
}

// A cache may hold anything past its end, and sharing heads changes no bit.
TEST_ON_EACH_ISA(a_masked_end_is_never_used) {
    for (int64_t queries = 1; queries < 12; queries += 10) {
        rush_tensor *q = random_normal(I(1, 6, queries, 8), RUSH_FLOAT32),
                    *filled = random_normal(I(1, 2, 37, 8), RUSH_FLOAT32);
        rush_tensor *cache = rush_cat_with(RUSH_LIST(filled, rush_scale(rush_ones(I(1, 2, 300, 8)), NAN)), 2);
        rush_tensor *repeated = rush_repeat_interleave_with(filled, rush_integer(3), 1, RUSH_NONE);
        CHECK_EQUAL(rush_scaled_dot_product_attention_with(
                        q, cache, cache, rush_lt(rush_positions(337), rush_integer(37)), 0, false, NAN, true),
                    rush_scaled_dot_product_attention(q, repeated, repeated));
    }
}

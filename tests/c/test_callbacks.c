// Hooks, custom functions and transforms, from C.
#include "check.h"

static rush_tensor *leaf(void) { return rush_set_requires_grad(DOUBLES(1, 2, 3), true); }
static void count_release(void *count) { ++*(int *)count; }
static rush_tensor *tenfold(rush_tensor *grad, void *unused) { return rush_mul(grad, rush_number(10)); }
static rush_tensor *refuse(rush_tensor *grad, void *unused) { return rush_raise(RUSH_VALUE_ERROR, "no"), NULL; }

TEST(a_hook_changes_the_gradient_until_it_is_removed) {
    int released = 0;
    rush_tensor *x = leaf();
    rush_hook *hook = rush_register_hook(x, tenfold, &released, count_release);
    rush_backward(rush_sum(x));
    rush_remove_hook(hook), rush_free_hook(hook);
    rush_backward(rush_sum(x));
    CHECK_EQUAL(rush_get_grad(x), DOUBLES(11, 11, 11));
    rush_free_hook(rush_register_post_accumulate_hook(x, refuse, NULL, NULL));
    CHECK_ERROR(rush_backward(rush_sum(x)), RUSH_VALUE_ERROR, "no");
    CHECK_ERROR(rush_register_hook(DOUBLES(1), tenfold, &released, count_release), RUSH_RUNTIME_ERROR,
                "requires gradient");
    CHECK(released == 2);
}

static void *pack_as_half(rush_tensor *t, void *unused) { return rush_retain(rush_to(t, RUSH_FLOAT16)); }
static rush_tensor *unpack_half(void *packed, void *unused) { return packed; }
static void discard_half(void *packed) { rush_release(packed); }

TEST(saved_hooks_store_what_backward_uses) {
    rush_saved_hooks hooks = {pack_as_half, unpack_half, discard_half};
    rush_tensor *x = leaf();
    rush_push_saved_hooks(hooks);
    rush_tensor *loss = rush_sum(rush_mul(x, DOUBLES(1, 2049, 0.5)));
    CHECK_ERROR(rush_disable_saved_hooks("too late"), RUSH_RUNTIME_ERROR, "too late");
    rush_pop_saved_hooks();
    rush_backward(loss);
    CHECK_EQUAL(rush_get_grad(x), DOUBLES(1, 2048, 0.5));
}

// x^3, as a custom function.
static rush_list cube_forward(rush_context *c, rush_list in) {
    return rush_keep(RUSH_LIST(rush_pow(in.items[0], rush_number(3))));
}
static void cube_setup(rush_context *c, rush_list in, rush_list out) { c->saved = c->saved_for_jvp = in; }
static rush_list times_slope(rush_list saved, rush_list d) {
    return rush_keep(RUSH_LIST(rush_mul(d.items[0], rush_mul(rush_square(saved.items[0]), rush_number(3)))));
}
static rush_list cube_backward(rush_context *c, rush_list grads) { return times_slope(c->saved, grads); }
static rush_list cube_jvp(rush_context *c, rush_list tangents) { return times_slope(c->saved_for_jvp, tangents); }
static rush_list cube(rush_list in, void *unused);
static rush_list cube_vmap(rush_context *c, rush_list in, const bool *batched, int64_t size, rush_randomness r) {
    return cube(in, NULL);
}

static rush_list cube(rush_list in, void *unused) {
    static const rush_custom function = {"Cube", cube_forward, cube_setup, cube_backward, cube_jvp, cube_vmap};
    return rush_apply(&function, in, NULL);
}
static rush_list sum_of_cubes(rush_list in, void *unused) {
    return rush_keep(RUSH_LIST(rush_sum(rush_at(cube(in, NULL), 0))));
}
static rush_list slope_of_cube(rush_list in, void *unused) { return rush_grad(sum_of_cubes, NULL, in, NULL); }

TEST(a_custom_function_works_under_every_transform) {
    rush_tensor *x = leaf(), *slopes = DOUBLES(3, 12, 27), *value;
    CHECK(strstr(rush_graph_dot(rush_at(cube(RUSH_LIST(x), NULL), 0)), "CubeBackward\\nsaves 24 bytes"));
    CHECK_EQUAL(rush_at(rush_grad(sum_of_cubes, NULL, RUSH_LIST(x), &value), 0), slopes);
    CHECK(rush_item(value) == 36 && rush_backward(value));
    CHECK_EQUAL(rush_get_grad(x), slopes);
    CHECK_EQUAL(rush_at(rush_vmap(slope_of_cube, NULL, RUSH_LIST(x), (rush_vmap_options){.chunk_size = 2}), 0), slopes);
    CHECK_EQUAL(rush_at(rush_jacobian(cube, NULL, RUSH_LIST(x), RUSH_REVERSE_MODE), 0), rush_diag(slopes));
    CHECK_EQUAL(rush_at(rush_jacobian(cube, NULL, RUSH_LIST(x), RUSH_FORWARD_MODE), 0), rush_diag(slopes));
    CHECK_EQUAL(rush_at(rush_hessian(sum_of_cubes, NULL, RUSH_LIST(x)), 0), rush_diag(DOUBLES(6, 12, 18)));
}

static rush_list leak(rush_list in, void *box) { return *(rush_tensor **)box = rush_retain(in.items[0]), in; }

TEST(misused_transforms_are_errors) {
    rush_tensor *escaped;
    rush_vmap(leak, &escaped, RUSH_LIST(leaf()), (rush_vmap_options){0});
    CHECK_ERROR(rush_neg(escaped), RUSH_RUNTIME_ERROR, "escaped");
    rush_release(escaped);
    CHECK_ERROR(rush_grad(cube, NULL, RUSH_LIST(leaf()), NULL), RUSH_RUNTIME_ERROR, "scalar");
    CHECK_ERROR(rush_jvp(cube, NULL, RUSH_LIST(leaf()), RUSH_LIST(DOUBLES(1)), NULL), RUSH_RUNTIME_ERROR, "size [1]");
    CHECK_ERROR(rush_vjp(cube, NULL, RUSH_LIST(leaf()), (rush_list){0}, NULL), RUSH_RUNTIME_ERROR, "0 cotangents");
}

// Fails allocation 1, 2, 3... in turn. Each failure must be an error that leaks nothing and breaks nothing.
#include "export/program.h"
#include "op_cases.h"
#include "tensor/launch_list.h"
#include "tensor/pieces.h"
#include "transforms/loops.h"

static void fail_each_allocation(const char *name, void (*work)(const void *), const void *context) {
    for (int64_t n = 1;; n++) {
        int64_t live = rush_live_blocks;
        rush_scope scope = rush_enter();
        rush_allocations_until_fault = n;
        work(context);
        bool faulted = rush_allocations_until_fault <= 0;
        rush_allocations_until_fault = 0;
        rush_leave(scope);
        rush_error error = rush_take_error();
        bool fine = CHECK_THAT(error.kind == (faulted ? RUSH_OUT_OF_MEMORY : RUSH_OK), "%s, allocation %" PRId64 ": %s",
                               name, n, error.message) &&
                    CHECK_THAT(rush_live_blocks == live, "%s leaks when allocation %" PRId64 " fails", name, n) &&
                    CHECK(rush_is_grad_enabled() && !rush_is_inference_mode() && !rush_thread.op_name &&
                          !rush_thread.level && !rush_thread.packing_refusal && !rush_thread.dispatch.capture);
        if (!faulted || !fine) return;
    }
}

static void run_twice_differentiated(const op_case *c, rush_dtype dtype) {
    rush_tensor *inputs[CASE_INPUTS];
    int count = make_inputs(c, dtype, inputs);
    rush_tensor *result = run_case(c, inputs);
    if (!c->differentiable) return;
    rush_tensor *loss = rush_sum(rush_square(result));
    unsigned flags = RUSH_CREATE_GRAPH | RUSH_RETAIN_GRAPH | RUSH_MATERIALIZE_GRADS;
    rush_backward(rush_add(
        loss,
        rush_sum(rush_at(rush_gradients(RUSH_LIST(loss), (rush_list){0}, (rush_list){inputs, count}, flags), 0))));
}

static void run_in_half(const void *c) { run_twice_differentiated(c, RUSH_FLOAT16); }
static void run_in_single(const void *c) { run_twice_differentiated(c, RUSH_FLOAT32); }

static void run_without_autograd(const void *c) {
    rush_tensor *inputs[CASE_INPUTS];
    make_inputs(c, RUSH_FLOAT16, inputs);
    rush_set_grad_enabled(false);
    run_case(c, inputs);
    rush_set_grad_enabled(true);
}

static rush_list scalar_of(rush_list inputs, void *c) {
    return rush_keep(RUSH_LIST(rush_sum(
        rush_square(run_case(c, (rush_tensor *[]){rush_at(inputs, 0), rush_at(inputs, 1), rush_at(inputs, 2)})))));
}

// Forward mode over reverse mode, under vmap.
static void run_transformed(const void *c) {
    rush_tensor *inputs[CASE_INPUTS];
    int count = make_inputs(c, RUSH_FLOAT32, inputs);
    rush_set_grad_enabled(false);
    rush_hessian(scalar_of, (void *)c, (rush_list){inputs, count});
    rush_set_grad_enabled(true);
}

TEST(transforms_survive_each_failed_allocation) {
    for (const op_case *c = op_cases; c->text; c++) {
        bool is_random = strstr(c->text, "gaussian") || strstr(c->text, "dropout") || strstr(c->text, "0.3, true");
        if (c->differentiable && !is_random && (c - op_cases) % 3 == 0)
            fail_each_allocation(c->text, run_transformed, c);
    }
}

TEST(every_op_survives_each_failed_allocation) {
    for (const op_case *c = op_cases; c->text; c++) {
        fail_each_allocation(c->text, run_in_single, c);
        fail_each_allocation(c->text, run_in_half, c);
    }
}

TEST(calls_in_pieces_survive_each_failed_allocation) {
    const int64_t usual = rush_piece_elements;
    rush_piece_elements = 1;
    for (const op_case *c = op_cases; c->text; c++) fail_each_allocation(c->text, run_without_autograd, c);
    rush_piece_elements = usual;
}

static void export_save_load_and_run(const void *c) {
    const char *path = own_file_name(".program");
    rush_tensor *inputs[CASE_INPUTS];
    int count = make_inputs(c, RUSH_FLOAT32, inputs);
    rush_program *p = export_case(c, inputs);
    rush_save_program(p, path);
    rush_program_free(p);
    p = rush_load_program(path);
    rush_remove_file(path);
    rush_backward(rush_sum(rush_at(rush_run_program(p, (rush_list){inputs + 1, count - 1}), 0)));
    rush_program_dot(p);
    rush_program_free(p);
}

TEST(programs_survive_each_failed_allocation) {
    int tried = 0;
    for (const op_case *c = op_cases; c->text; c++) {
        if (!c->differentiable || (c - op_cases) % 23) continue;
        export_save_load_and_run(c);
        if (rush_take_error().kind == RUSH_OK) fail_each_allocation(c->text, export_save_load_and_run, c), tried++;
    }
    CHECK(tried >= 20);
}

static void export_and_emit(const void *c) {
    rush_tensor *inputs[CASE_INPUTS];
    make_inputs(c, RUSH_FLOAT32, inputs);
    rush_program *p = export_case(c, inputs);
    rush_emit_c(p, own_file_name(""), (rush_emit_options){RUSH_EMIT_VJP, .with_main = true});
    rush_program_free(p);
    rush_reset_compiler();
    rush_remove_file(own_file_name(".c"));
    rush_remove_file(own_file_name(".h"));
}

TEST(emitting_survives_each_failed_allocation) {
    if (!REQUIRES(RUSH_HAS_RELATIVE_ADDRESSES)) return;
    int tried = 0;
    for (const op_case *c = op_cases; c->text; c++) {
        if (!c->differentiable || (c - op_cases) % 61) continue;
        export_and_emit(c);
        if (rush_take_error().kind == RUSH_OK) fail_each_allocation(c->text, export_and_emit, c), tried++;
    }
    CHECK(tried >= 4);
}

static void emit_sizes_and_paths(const void *program) {
    rush_emit_c(program, own_file_name(""), (rush_emit_options){.kind = RUSH_EMIT_VJP, .weights = RUSH_WEIGHTS_BESIDE});
    rush_reset_compiler();
    rush_remove_file(own_file_name(".c"));
    rush_remove_file(own_file_name(".h"));
    rush_remove_file(own_file_name(".weights"));
}

// A loop and a cond that join, and then a cond that forks.
TEST(emitting_sizes_and_paths_survives_each_failed_allocation) {
    if (!REQUIRES(RUSH_HAS_RELATIVE_ADDRESSES)) return;
    rush_program *p = rush_parse_program("dim $0 \"n\" from 1 to 2\n"
                                         "input %0 \"x\" float32[2 as $0]\n"
                                         "@wrap_with_set_grad_enabled(False) {\n"
                                         "  %1 = rand_like(%0)\n"
                                         "  %11 = @while_loop(%1) { takes %2\n"
                                         "    %3 = sum(%2)\n"
                                         "    %4 = lt(%3, 9)\n"
                                         "    return (%4) [0]\n"
                                         "  } { takes %5\n"
                                         "    %6 = sum(%5)\n"
                                         "    %10 = @cond(%6, %5) { takes %7\n"
                                         "      %8 = exp(%7)\n"
                                         "      return (%8) [0]\n"
                                         "    } { takes %9\n"
                                         "      return (%9) [0]\n"
                                         "    }\n"
                                         "    return (%10) [0]\n"
                                         "  }\n"
                                         "}\n"
                                         "%12 = sum(%11)\n"
                                         "%16 = @cond(%12, %0) { takes %13\n"
                                         "  %14 = sin(%13)\n"
                                         "  return (%14) [0]\n"
                                         "} { takes %15\n"
                                         "  return (%15) [0]\n"
                                         "}\n"
                                         "output \"output\" %16\n");
    emit_sizes_and_paths(p);
    if (CHECK(!rush_failed())) fail_each_allocation("emit", emit_sizes_and_paths, p);
    rush_program_free(p);
}

static void use_large_tensors(const void *unused) {
    rush_tensor *x = rush_set_requires_grad(rush_ones(RUSH_INTS(1, 1, 1, 2, 600, 40)), true),
                *w = rush_set_requires_grad(rush_ones(RUSH_INTS(40, 40)), true);
    rush_tensor *y = rush_layer_norm(rush_linear(x, w, NULL), RUSH_INTS(40), NULL, NULL);
    rush_retain_grad(y);
    rush_backward(rush_sum(rush_sum_with(rush_transpose(y, 3, 5), RUSH_INTS(3, 5), false, RUSH_AUTO)));
    rush_repr(y);
}

static void save_and_load(const void *path) {
    rush_archive *archive = rush_archive_new();
    rush_archive_put(archive, "weight", rush_t(rush_ones(RUSH_INTS(30, 20))));
    rush_archive_put_metadata(archive, "note", "text");
    rush_save_safetensors(archive, path);
    rush_archive_free(archive);
    archive = rush_load_safetensors(path);
    rush_archive_get(archive, "weight");
    rush_archive_free(archive);
}

static void copy_a_generator(const void *unused) {
    rush_generator *g = rush_generator_new();
    rush_generator_set_state(g, rush_generator_state(NULL));
    rush_generator_free(g);
}

TEST(the_rest_survives_each_failed_allocation) {
    const char *path = own_file_name(".safetensors");
    fail_each_allocation("large tensors", use_large_tensors, NULL);
    fail_each_allocation("safetensors", save_and_load, path);
    fail_each_allocation("generators", copy_a_generator, NULL);
    rush_remove_file(path);
}

static rush_list add_and_keep(rush_list in, void *unused) {
    rush_tensor *total = rush_tanh(rush_add(in.items[0], in.items[1]));
    return rush_keep(RUSH_LIST(total, total));
}

static rush_list multiply(rush_list in, void *unused) {
    return rush_keep(RUSH_LIST(rush_mul(in.items[0], in.items[1])));
}

static rush_list gradients_of_sample(rush_list in, void *shared) {
    rush_tensor *loss = rush_sum(rush_sin(rush_mul(in.items[0], shared)));
    rush_gradients(RUSH_LIST(loss), (rush_list){0}, in, RUSH_RETAIN_GRAPH);
    return rush_gradients(RUSH_LIST(loss), (rush_list){0}, RUSH_LIST(in.items[0], shared), 0);
}

static void loop_and_differentiate_each_sample(const void *unused) {
    rush_tensor *start = rush_set_requires_grad(DOUBLES(1, 2), true);
    rush_tensor *xs = rush_mul(rush_ones(RUSH_INTS(5, 2)), start);
    xs = rush_at(rush_scan_of("scan", &(rush_callable){.f = add_and_keep}, RUSH_LIST(start), RUSH_LIST(xs)), 1);
    xs = rush_at(rush_associative_scan_of(&(rush_callable){.f = multiply}, RUSH_LIST(xs)), 0);
    rush_vmap(gradients_of_sample, start, RUSH_LIST(xs), (rush_vmap_options){0});
}

TEST(loops_and_gradients_inside_vmap_survive_each_failed_allocation) {
    fail_each_allocation("loops", loop_and_differentiate_each_sample, NULL);
}

TEST(sparse_ops_survive_each_failed_allocation) {
    for (const op_case *c = sparse_cases; c->text; c++) fail_each_allocation(c->text, run_in_single, c);
}

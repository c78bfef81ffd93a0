// Rushlight: tensors and automatic differentiation for CPUs, with PyTorch's semantics.
//
// Three rules hold for every function here and in rushlight_ops.h:
//
//   Ownership  Arguments are borrowed. A returned tensor belongs to the innermost scope of the calling
//              thread, and lives until that scope is left unless rush_retain() is called on it.
//   Errors     A failure leaves an error pending on the calling thread. Until it is taken, ops do nothing
//              and return NULL, so a run of calls needs one check, at its end.
//   Threads    Scopes, errors and grad modes are per thread. Any thread may read any tensor; a write
//              needs the caller's own locking.
#ifndef RUSHLIGHT_H
#define RUSHLIGHT_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#include <initializer_list>
extern "C" {
#endif

#define RUSH_VERSION "0.1.0"

#ifndef RUSH_API
#define RUSH_API __attribute__((visibility("default")))
#endif

// ---- Types

typedef struct rush_tensor rush_tensor;
typedef struct rush_generator rush_generator;
typedef struct rush_optim rush_optim;
typedef struct rush_archive rush_archive;

typedef enum {
    RUSH_AUTO,  // as an argument: let the op choose
    RUSH_BOOL,
    RUSH_UINT8,
    RUSH_INT8,
    RUSH_INT16,
    RUSH_INT32,
    RUSH_INT64,
    RUSH_FLOAT16,
    RUSH_BFLOAT16,
    RUSH_FLOAT32,
    RUSH_FLOAT64,
    RUSH_COMPLEX64,  // the real part, then the imaginary part
    RUSH_COMPLEX128,
    // These are for storage: an op that computes converts them first.
    RUSH_COMPLEX32,
    RUSH_UINT16,
    RUSH_UINT32,
    RUSH_UINT64,
    RUSH_FLOAT8_E4M3FN,
    RUSH_FLOAT8_E5M2,
    RUSH_FLOAT8_E4M3FNUZ,
    RUSH_FLOAT8_E5M2FNUZ,
    RUSH_FLOAT8_E8M0FNU,
} rush_dtype;

typedef enum {
    RUSH_PRESERVE_FORMAT,
    RUSH_CONTIGUOUS_FORMAT,
    RUSH_CHANNELS_LAST,
    RUSH_CHANNELS_LAST_3D,
} rush_memory_format;

// Borrowed arrays. A zeroed one is empty.
typedef struct {
    const int64_t *items;
    int count;
} rush_ints;

typedef struct {
    rush_tensor *const *items;
    int count;
} rush_list;

// In C these arrays last to the end of their block; in C++, only to the end of their statement.
#ifdef __cplusplus
#define RUSH_ARRAY_(type, ...) \
    std::initializer_list<type>{__VA_ARGS__}.begin(), (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#else
#define RUSH_ARRAY_(type, ...) (type[]){__VA_ARGS__}, (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#endif
#define RUSH_INTS(...) ((rush_ints){RUSH_ARRAY_(int64_t, __VA_ARGS__)})
#define RUSH_LIST(...) ((rush_list){RUSH_ARRAY_(rush_tensor *, __VA_ARGS__)})

// Python's None, for an optional argument. A pointer uses NULL, a double NAN and a dtype RUSH_AUTO.
#define RUSH_NONE INT64_MIN
#define RUSH_NO_INTS ((rush_ints){NULL, -1})

// Item `index` of a list, or NULL past its end. A failed op returns an empty list.
RUSH_API rush_tensor *rush_at(rush_list list, int index);

// ---- Errors

typedef enum {
    RUSH_OK,
    RUSH_RUNTIME_ERROR,
    RUSH_VALUE_ERROR,
    RUSH_TYPE_ERROR,
    RUSH_INDEX_ERROR,
    RUSH_NOT_IMPLEMENTED,
    RUSH_OUT_OF_MEMORY,
    RUSH_OS_ERROR,
    RUSH_LINALG_ERROR,  // a matrix is singular, or can't be factorized
    RUSH_GRAPH_BREAK,   // in compiled code that allows none
    RUSH_UNREPEATABLE,  // a static function does what a replay could not
} rush_error_kind;

typedef struct {
    rush_error_kind kind;
    int os_code;          // errno, for RUSH_OS_ERROR
    const char *message;  // valid until this thread's next error
} rush_error;

RUSH_API bool rush_failed(void);
// How a callback fails. Does nothing if an error is already pending.
RUSH_API void rush_raise(rush_error_kind kind, const char *message);
// Returns the pending error and clears it. Without one, the kind is RUSH_OK and the message is "".
RUSH_API rush_error rush_take_error(void);

// ---- Lifetimes

typedef struct {
    size_t height_;
} rush_scope;

RUSH_API rush_scope rush_enter(void);
// Releases what the scope owns, inner scopes included. False while an error is pending.
RUSH_API bool rush_leave(rush_scope scope);
// Leaves the scope and hands `result` to the enclosing one. NULL while an error is pending.
RUSH_API rush_tensor *rush_leave_with(rush_scope scope, rush_tensor *result);
// The same for a list, whose array moves too. Items may be NULL.
RUSH_API rush_list rush_leave_with_all(rush_scope scope, rush_list results);
// A copy of the list that belongs to the innermost scope, with its items: how a function returns a RUSH_LIST.
RUSH_API rush_list rush_keep(rush_list list);
// Both accept NULL and work while an error is pending.
RUSH_API rush_tensor *rush_retain(rush_tensor *t);
RUSH_API void rush_release(rush_tensor *t);

// ---- Data in and out

// A copy of row-major `data`.
RUSH_API rush_tensor *rush_from_data(const void *data, rush_ints shape, rush_dtype dtype);
// A tensor over the caller's memory. Strides count elements; NULL means row-major. `release(context)`, if
// given, runs exactly once: when the last tensor over the memory dies, or at once if this call fails.
RUSH_API rush_tensor *rush_from_memory(void *data, rush_ints shape, const int64_t *strides, rush_dtype dtype,
                                       void (*release)(void *), void *context);

// Operands that promote as Python's float, int, bool and complex do: float16 times a number is float16.
RUSH_API rush_tensor *rush_number(double value);
RUSH_API rush_tensor *rush_integer(int64_t value);
RUSH_API rush_tensor *rush_boolean(bool value);
RUSH_API rush_tensor *rush_complex_number(double real, double imaginary);

// The value of a real tensor of one element; NaN, or 0 for an integer, after a failure.
RUSH_API double rush_item(rush_tensor *t);
RUSH_API int64_t rush_item_int(rush_tensor *t);
// Copies the elements in row-major order, as `dtype`. `count` must be the number of elements.
RUSH_API bool rush_to_data(rush_tensor *t, void *data, int64_t count, rush_dtype dtype);
// The address of the first element, to read or write through the strides. Autograd does not see such writes.
RUSH_API void *rush_data(rush_tensor *t);

// A meta tensor has a layout and no values. An op with one among its inputs gives meta results, and reading one is an
// error. In meta mode, which is per thread, so do the factories. The setter returns the earlier setting.
RUSH_API bool rush_is_meta(const rush_tensor *t);
RUSH_API rush_tensor *rush_to_meta(rush_tensor *t);  // with no history
RUSH_API bool rush_set_meta_mode(bool enabled);

// The text that PyTorch prints for this tensor. It belongs to the innermost scope.
RUSH_API const char *rush_repr(rush_tensor *t);

typedef struct {
    int precision, edge_items, line_width;
    int64_t threshold;  // a tensor with more elements is summarised
    int scientific;     // 1 always, 0 never, -1 by the values
} rush_print_options;

RUSH_API rush_print_options rush_get_print_options(void);
RUSH_API void rush_set_print_options(rush_print_options options);

// ---- Layout. Each of these accepts NULL, and then returns zero.

RUSH_API int rush_dim(const rush_tensor *t);
RUSH_API int64_t rush_numel(const rush_tensor *t);
RUSH_API int64_t rush_size(const rush_tensor *t, int64_t dim);
RUSH_API rush_ints rush_shape(const rush_tensor *t);
RUSH_API rush_ints rush_strides(const rush_tensor *t);
RUSH_API int64_t rush_storage_offset(const rush_tensor *t);
RUSH_API rush_dtype rush_dtype_of(const rush_tensor *t);
RUSH_API bool rush_is_contiguous(const rush_tensor *t);

RUSH_API const char *rush_dtype_name(rush_dtype dtype);
RUSH_API size_t rush_dtype_size(rush_dtype dtype);
RUSH_API rush_dtype rush_promote_types(rush_dtype a, rush_dtype b);
RUSH_API rush_dtype rush_default_dtype(void);
RUSH_API void rush_set_default_dtype(rush_dtype dtype);

// ---- Sparse tensors. rush_sparse_coo_tensor, rush_to_sparse_csr and the other ops make them and take them apart.

typedef enum { RUSH_STRIDED, RUSH_SPARSE_COO, RUSH_SPARSE_CSR, RUSH_SPARSE_CSC } rush_layout;

RUSH_API rush_layout rush_get_layout(const rush_tensor *t);
RUSH_API rush_tensor *rush_to_layout(rush_tensor *t, rush_layout layout);
RUSH_API rush_tensor *rush_sparse_zeros(rush_ints shape, rush_dtype dtype, rush_layout layout);
RUSH_API int rush_sparse_dim(const rush_tensor *t);
RUSH_API int rush_dense_dim(const rush_tensor *t);
RUSH_API int64_t rush_nnz(const rush_tensor *t);  // the stored entries; of each matrix, in a compressed layout
RUSH_API bool rush_is_coalesced(const rush_tensor *t);

// ---- Indexing: x[1:, None, rows] is rush_index(x, RUSH_KEY(RUSH_SLICE(1, RUSH_NONE, 1), RUSH_NEW_AXIS,
//      RUSH_PICK(rows))).

typedef enum { RUSH_KEY_AT, RUSH_KEY_SLICE, RUSH_KEY_NEW_AXIS, RUSH_KEY_ELLIPSIS, RUSH_KEY_PICK } rush_key_kind;

typedef struct {
    rush_key_kind kind;
    int64_t start, stop, step;
    rush_tensor *tensor;  // integer positions, or a bool mask
} rush_key_item;

typedef struct {
    const rush_key_item *items;
    int count;
} rush_key;

#define RUSH_AT(i) ((rush_key_item){RUSH_KEY_AT, (i), 0, 0, NULL})
#define RUSH_SLICE(start, stop, step) ((rush_key_item){RUSH_KEY_SLICE, (start), (stop), (step), NULL})
#define RUSH_ALL RUSH_SLICE(RUSH_NONE, RUSH_NONE, 1)
#define RUSH_NEW_AXIS ((rush_key_item){RUSH_KEY_NEW_AXIS, 0, 0, 0, NULL})
#define RUSH_ELLIPSIS ((rush_key_item){RUSH_KEY_ELLIPSIS, 0, 0, 0, NULL})
#define RUSH_PICK(t) ((rush_key_item){RUSH_KEY_PICK, 0, 0, 0, (t)})
#define RUSH_KEY(...) ((rush_key){RUSH_ARRAY_(rush_key_item, __VA_ARGS__)})

RUSH_API rush_tensor *rush_index(rush_tensor *t, rush_key key);
RUSH_API bool rush_assign(rush_tensor *t, rush_key key, rush_tensor *value);

// ---- Autocast: products run in a half type, and what needs range or accuracy in float32. It is per thread.

// RUSH_BFLOAT16 or RUSH_FLOAT16, or RUSH_AUTO to turn it off. Returns the earlier setting, for the caller to restore.
RUSH_API rush_dtype rush_set_autocast(rush_dtype half);

// ---- Autograd

// Each setter returns the earlier setting, for the caller to restore.
RUSH_API bool rush_is_grad_enabled(void);
RUSH_API bool rush_set_grad_enabled(bool enabled);
// Nothing is recorded in inference mode, whatever the grad mode, and results are inference tensors.
RUSH_API bool rush_is_inference_mode(void);
RUSH_API bool rush_set_inference_mode(bool enabled);

RUSH_API bool rush_requires_grad(const rush_tensor *t);
RUSH_API bool rush_is_leaf(rush_tensor *t);
RUSH_API bool rush_is_inference(const rush_tensor *t);
// Returns t, so that it nests: rush_retain(rush_set_requires_grad(rush_randn(shape), true)).
RUSH_API rush_tensor *rush_set_requires_grad(rush_tensor *t, bool requires_grad);
// The accumulated gradient, or NULL if there is none.
RUSH_API rush_tensor *rush_get_grad(rush_tensor *t);
RUSH_API bool rush_set_grad(rush_tensor *t, rush_tensor *grad);
// Makes backward fill the gradient of t although it is not a leaf.
RUSH_API bool rush_retain_grad(rush_tensor *t);

// Flags for the two calls below.
enum {
    RUSH_RETAIN_GRAPH = 1,       // keep the saved tensors, for another backward pass
    RUSH_CREATE_GRAPH = 2,       // record the pass itself; usually wanted with RUSH_RETAIN_GRAPH
    RUSH_ALLOW_UNUSED = 4,       // an input that no output depends on gets NULL, not an error
    RUSH_MATERIALIZE_GRADS = 8,  // such an input gets zeros
    RUSH_BATCHED_GRADS = 16,     // `grads` have an extra first dimension, which the results get too
};

// Adds the gradient of a one-element tensor to the gradient of each leaf it depends on.
RUSH_API bool rush_backward(rush_tensor *loss);
// `grads` weighs the outputs: it is empty or as long as `outputs`, with NULL for a one-element output's 1.
// If `inputs` is not empty, only those tensors receive a gradient.
RUSH_API bool rush_backward_with(rush_list outputs, rush_list grads, rush_list inputs, unsigned flags);
// Returns the gradients for `inputs` and accumulates nothing.
RUSH_API rush_list rush_gradients(rush_list outputs, rush_list grads, rush_list inputs, unsigned flags);

// In anomaly mode, a derivative that produces a NaN is an error.
RUSH_API bool rush_set_anomaly_mode(bool enabled);
// t's graph as Graphviz text: op names, shapes and saved bytes. It belongs to the innermost scope.
RUSH_API const char *rush_graph_dot(rush_tensor *t);

// ---- Hooks. A callback runs in a scope of its own. `release(context)`, if given, runs once when it is done with.

typedef struct rush_hook rush_hook;

// `hook` sees t's gradient, and returns a replacement or NULL. The handle must be given to rush_free_hook.
RUSH_API rush_hook *rush_register_hook(rush_tensor *t, rush_tensor *(*hook)(rush_tensor *grad, void *context),
                                       void *context, void (*release)(void *));
// `hook` sees the leaf itself, once its .grad has been updated. Its result is not used.
RUSH_API rush_hook *rush_register_post_accumulate_hook(rush_tensor *leaf,
                                                       rush_tensor *(*hook)(rush_tensor *leaf, void *context),
                                                       void *context, void (*release)(void *));
RUSH_API void rush_remove_hook(rush_hook *hook);
// Gives up the handle. A hook that was not removed stays in force.
RUSH_API void rush_free_hook(rush_hook *hook);

// While they are the innermost on this thread, each tensor saved for backward is replaced by what `pack` returns.
typedef struct {
    void *(*pack)(rush_tensor *t, void *context);
    rush_tensor *(*unpack)(void *packed, void *context);
    void (*discard)(void *packed);  // may be NULL
    void *context;
    void (*release)(void *context);
} rush_saved_hooks;

RUSH_API bool rush_push_saved_hooks(rush_saved_hooks hooks);
RUSH_API void rush_pop_saved_hooks(void);
// While `message` is not NULL, pushing hooks fails with it; so does this call if some are set. The text is
// borrowed. Returns the earlier message, for the caller to restore.
RUSH_API const char *rush_disable_saved_hooks(const char *message);

// ---- Custom functions. Each callback returns lists that outlive it, such as those of rush_keep.

typedef enum { RUSH_RANDOMNESS_ERROR, RUSH_RANDOMNESS_SAME, RUSH_RANDOMNESS_DIFFERENT } rush_randomness;

typedef struct {
    void *data;                   // what rush_apply was given; `setup` may put state for this call in its place
    void (*release)(void *data);  // and then set this, to have it freed with the graph
    const bool *needs_grad;       // for each input
    // `setup` sets these. `backward` reads `saved`, and `jvp` reads `saved_for_jvp`.
    rush_list saved, saved_for_jvp;
    rush_list dirty;  // inputs that `forward` wrote, which it must also return
    rush_list non_differentiable;
    bool materialize_grads;  // true unless `setup` clears it: a missing gradient or tangent is zeros, not NULL
    const char *name;        // of the node
} rush_context;

// Under transforms, `forward` runs once and `setup` once for each level. Only `forward` is required.
typedef struct {
    const char *name;
    rush_list (*forward)(rush_context *context, rush_list inputs);
    void (*setup)(rush_context *context, rush_list inputs, rush_list outputs);
    rush_list (*backward)(rush_context *context, rush_list grads);  // a gradient, or NULL, for each input
    rush_list (*jvp)(rush_context *context, rush_list tangents);    // a tangent, or NULL, for each output
    // The inputs for which `batched` is true, and all the results, have a batch of `size` as their first dimension.
    rush_list (*vmap)(rush_context *context, rush_list inputs, const bool *batched, int64_t size,
                      rush_randomness randomness);
} rush_custom;

// `function` must outlive the graph.
RUSH_API rush_list rush_apply(const rush_custom *function, rush_list inputs, void *data);

// ---- Custom ops. Unlike a custom function, one has a name and a schema. It stays one call under compile and in a
//      Program, which any process that defines an op of that name can run.

typedef struct rush_custom_op rush_custom_op;

typedef struct {
    rush_list inputs;   // its tensors and numbers in the schema's order, with lists spread out, and NULL for None
    rush_ints lengths;  // of each list among them; -1 for None
    const char *text;   // the arguments of other types, such as str, as a JSON object; or NULL
    void *context;      // for a rule: that of rush_op_rules
} rush_op_call;

// Each rule may be NULL, and returns a list that outlives it, such as that of rush_keep.
typedef struct {
    // Computes the results, with no gradients recorded. It may read values and call ops.
    rush_list (*kernel)(const rush_op_call *call);
    // Gives results of the right shapes and dtypes, in meta mode. A replay needs it, and so do meta tensors.
    rush_list (*fake)(const rush_op_call *call);
    // The op as other op calls. It runs in the kernel's place if there is none, or if a derivative is wanted.
    rush_list (*compose)(const rush_op_call *call);
    // As in rush_custom. The context starts with `data` as the rules' context and, if there is no `setup`, with all
    // the inputs saved.
    void (*setup)(rush_context *context, const rush_op_call *call, rush_list outputs);
    rush_list (*backward)(rush_context *context, rush_list grads);
    rush_list (*jvp)(rush_context *context, rush_list tangents);
    // As in rush_custom. Without it, vmap calls the op on each sample.
    rush_list (*vmap)(const rush_op_call *call, const bool *batched, int64_t size, rush_randomness randomness);
    rush_dtype autocast;  // if set: under autocast, floating-point inputs get this dtype, and it runs without autocast
    bool may_alias;       // a result may share an input's memory although the schema doesn't say so
    void *context;
} rush_op_rules;

// The schema is PyTorch's, as in "signal::smooth(Tensor x, Tensor(a!) state, float rate) -> Tensor", where the mark
// says that it writes to `state`. The op lasts as long as the process, and replaces any earlier one of its name.
RUSH_API const rush_custom_op *rush_define_op(const char *schema, rush_op_rules rules);
// Every argument must be given, and is checked against the schema.
RUSH_API rush_list rush_call_op(const rush_custom_op *op, rush_op_call call);

// ---- Transforms. They nest in any order, and give true derivatives whatever the grad mode.

typedef rush_list rush_function(rush_list inputs, void *context);

// The gradients of f's only result, a 0-d tensor. `value`, `outputs`: where to put what f returned; may be NULL.
RUSH_API rush_list rush_grad(rush_function *f, void *context, rush_list inputs, rush_tensor **value);
RUSH_API rush_list rush_vjp(rush_function *f, void *context, rush_list inputs, rush_list cotangents,
                            rush_list *outputs);
RUSH_API rush_list rush_jvp(rush_function *f, void *context, rush_list inputs, rush_list tangents, rush_list *outputs);

// A block for each output and, within that, each input, shaped like the one followed by the other. Forward mode
// is the cheaper when the inputs have fewer elements.
typedef enum { RUSH_REVERSE_MODE, RUSH_FORWARD_MODE } rush_strategy;
RUSH_API rush_list rush_jacobian(rush_function *f, void *context, rush_list inputs, rush_strategy strategy);
RUSH_API rush_list rush_hessian(rush_function *f, void *context, rush_list inputs);

// Zero it for the defaults. An empty list of dimensions means 0 for each tensor; RUSH_NONE means no batch.
typedef struct {
    rush_ints in_dims, out_dims;
    rush_randomness randomness;
    int64_t chunk_size;  // samples at a time, to bound memory; 0 means all
} rush_vmap_options;
RUSH_API rush_list rush_vmap(rush_function *f, void *context, rush_list inputs, rush_vmap_options options);

// ---- Compiling. Ops in a compiled region mean what they always do, but their arithmetic waits until a value is read
//      or the region ends, and then runs fused. So does the backward pass of what was recorded there.

// Regions nest, and end even while an error is pending. Leave a scope first, so that its tensors need no memory.
RUSH_API bool rush_begin_compiled(void);
RUSH_API bool rush_end_compiled(void);
RUSH_API bool rush_is_compiling(void);
// Runs what is waiting.
RUSH_API bool rush_graph_break(void);

typedef struct rush_compiled rush_compiled;

// With RUSH_STATIC, f is called until two calls in a row do the same, and from then on their work is replayed without
// it. Such an f can't read a value, or return a tensor that requires grad.
enum { RUSH_STATIC = 1 };
RUSH_API rush_compiled *rush_compile(rush_function *f, void *context, unsigned flags);
RUSH_API rush_list rush_call_compiled(rush_compiled *compiled, rush_list inputs);
RUSH_API void rush_compiled_free(rush_compiled *compiled);

// Calls f compiled, and describes its graphs, breaks, fused groups and generated C. The text belongs to the scope.
RUSH_API const char *rush_explain(rush_function *f, void *context, rush_list inputs);
// Forgets every plan and recording.
RUSH_API void rush_reset_compiler(void);

// ---- Random numbers: PyTorch's CPU stream. A NULL generator means the process's default one.

RUSH_API void rush_manual_seed(uint64_t seed);
RUSH_API rush_generator *rush_generator_new(void);
RUSH_API void rush_generator_free(rush_generator *g);
RUSH_API void rush_generator_seed(rush_generator *g, uint64_t seed);
RUSH_API uint64_t rush_generator_initial_seed(rush_generator *g);
// The state is a uint8 tensor that PyTorch's set_rng_state also accepts.
RUSH_API rush_tensor *rush_generator_state(rush_generator *g);
RUSH_API bool rush_generator_set_state(rush_generator *g, rush_tensor *state);

// ---- Optimizers. Start from the defaults, which are PyTorch's, and change what you need.

typedef struct {
    double lr, momentum, dampening, weight_decay;
    bool nesterov, maximize;
} rush_sgd_options;

typedef struct {
    double lr, beta1, beta2, eps, weight_decay;
    bool amsgrad, maximize, decoupled_weight_decay;
} rush_adam_options;

RUSH_API rush_sgd_options rush_sgd_defaults(void);
RUSH_API rush_adam_options rush_adam_defaults(void);
RUSH_API rush_adam_options rush_adamw_defaults(void);

// An optimizer retains its parameters until it is freed.
RUSH_API rush_optim *rush_sgd(rush_list parameters, rush_sgd_options options);
RUSH_API rush_optim *rush_adam(rush_list parameters, rush_adam_options options);
RUSH_API void rush_optim_free(rush_optim *optim);
RUSH_API void rush_set_lr(rush_optim *optim, double lr);
RUSH_API void rush_zero_grad(rush_optim *optim);
// Updates each parameter that has a gradient. Does nothing while an error is pending.
RUSH_API bool rush_step(rush_optim *optim);
// Scales the gradients so that their joint norm is at most max_norm, and returns the norm they had.
RUSH_API rush_tensor *rush_clip_grad_norm(rush_list parameters, double max_norm, double norm_type);

// ---- Named tensors and string metadata, stored as safetensors

RUSH_API rush_archive *rush_archive_new(void);
RUSH_API void rush_archive_free(rush_archive *archive);
// The archive retains the tensor and copies the strings. Saving fails if a name was used twice.
RUSH_API bool rush_archive_put(rush_archive *archive, const char *name, rush_tensor *t);
RUSH_API bool rush_archive_put_metadata(rush_archive *archive, const char *key, const char *value);
// A missing name is an error. A missing key gives NULL.
RUSH_API rush_tensor *rush_archive_get(const rush_archive *archive, const char *name);
RUSH_API const char *rush_archive_metadata(const rush_archive *archive, const char *key);
// The name or key at a position, counted from 0; NULL past the last.
RUSH_API const char *rush_archive_name(const rush_archive *archive, int64_t position);
RUSH_API const char *rush_archive_metadata_key(const rush_archive *archive, int64_t position);

// If saving fails, an earlier file at `path` is still whole. The format has no complex128.
RUSH_API bool rush_save_safetensors(const rush_archive *archive, const char *path);
// A large file is mapped copy-on-write where that is safe: its tensors never change with it, nor it with them.
RUSH_API rush_archive *rush_load_safetensors(const char *path);

// ---- Programs: models that torch.export has recorded. Running one makes the model's calls again, so autograd, the
//      transforms and compiling all work on it.

typedef struct rush_program rush_program;

// A damaged or newer file is refused. Saving stores the parameters and buffers as they are now.
RUSH_API rush_program *rush_load_program(const char *path);
RUSH_API bool rush_save_program(const rush_program *program, const char *path);
RUSH_API void rush_program_free(rush_program *program);

RUSH_API rush_list rush_run_program(rush_program *program, rush_list inputs);
// For its outputs alone, which never require grad. The Program is compiled, and keeps a plan for each shape of its
// inputs, so that repeated calls only run kernels. What it writes to its buffers, such as a cache, stays there.
RUSH_API rush_list rush_infer(rush_program *program, rush_list inputs);
// Whether it calls autograd itself, and so can't run with grad mode off.
RUSH_API bool rush_program_differentiates(const rush_program *program);

// The Program's own tensors, so an optimizer over them trains it.
RUSH_API rush_list rush_program_parameters(const rush_program *program);
RUSH_API rush_tensor *rush_program_tensor(const rush_program *program, const char *name);  // a parameter or buffer
// By position; NULL past the last.
RUSH_API const char *rush_program_input_name(const rush_program *program, int position);
RUSH_API const char *rush_program_output_name(const rush_program *program, int position);
// Zeros like the example that an input was exported with: its shape, its dtype, and whether it requires grad.
RUSH_API rush_tensor *rush_program_example(const rush_program *program, int position);
// As text, and as Graphviz text. Both belong to the innermost scope.
RUSH_API const char *rush_program_text(const rush_program *program);
RUSH_API const char *rush_program_dot(const rush_program *program);

typedef enum { RUSH_EMIT_FORWARD, RUSH_EMIT_VJP, RUSH_EMIT_SGD, RUSH_EMIT_ADAM } rush_emit_kind;

// By size, they go beside the source once they pass 1 MiB.
typedef enum { RUSH_WEIGHTS_BY_SIZE, RUSH_WEIGHTS_INSIDE, RUSH_WEIGHTS_BESIDE } rush_emit_weights;

// The sizes to emit a Dim for, in place of all that it allows. A step of 0 means 1.
typedef struct {
    const char *name;
    int64_t least, most, step;
} rush_emit_dim;

typedef struct {
    rush_emit_kind kind;
    double lr;  // for training; 0 means the optimizer's default
    bool with_main;
    rush_emit_weights weights;
    const rush_emit_dim *dims;
    int n_dims;
    int most_turns;  // of a while_loop that is differentiated; 0 means 32
    uint64_t seed;   // that the random ops start from
} rush_emit_options;

// Writes PREFIX.c and PREFIX.h, which need only libm, and for a large model PREFIX.weights. A Dim with a maximum
// becomes an argument; the other sizes are the examples'.
RUSH_API bool rush_emit_c(const rush_program *program, const char *prefix, rush_emit_options options);

// ---- The process

// "scalar", "avx2", "avx512", "neon" or "simd128": the best that the CPU has, or the one named by RUSHLIGHT_ISA.
RUSH_API const char *rush_isa(void);
RUSH_API int rush_num_threads(void);
RUSH_API void rush_set_num_threads(int count);
// Returns memory that was kept for reuse to the system.
RUSH_API void rush_empty_cache(void);

#include "rushlight_ops.h"

#ifdef __cplusplus
}
#endif

#endif

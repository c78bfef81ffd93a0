// A Program: the calls that a model made, as statements on numbered values. Running it makes those calls again.
//
//   placeholder        a value that exists from the start: a parameter, a buffer, a constant or an input
//   statement   an op call, or a construct: a mode block, a transform, cond, a custom function, a guard...
//   block       a construct's body. It sees the values around it, and has parameters and results of its own
//
// A value is a tensor. A size that the model read is a number, which rush_is_symbol attributes and options name.
// docs/export.md gives the text form, which is also what a file stores.
#pragma once

#include "base/heap.h"
#include "transforms/transforms.h"

enum { RUSH_PROGRAM_VERSION = 3, RUSH_MOST_NESTING = 100, RUSH_MOST_VALUES = 1 << 26 };

// ---- Symbols: an int64, or the bits of a double, that stands for a value. As a double it is a NaN.

#define RUSH_SYMBOL_TAG ((int64_t)0xfff4ab1e00000000u)
static inline bool rush_is_symbol(int64_t word) { return word >> 32 == RUSH_SYMBOL_TAG >> 32; }
static inline int64_t rush_symbol_for(int value) { return RUSH_SYMBOL_TAG | value; }
static inline int rush_value_of(int64_t symbol) { return (int)(symbol & INT32_MAX); }

// ---- Statements

// A value, a literal number, or neither: None.
typedef struct {
    int value;  // or -1
    rush_tensor *number;
} rush_argument;

typedef struct rush_statement rush_statement;

typedef struct {
    int first_parameter, n_parameters;
    rush_statement *first;
    int n_results;
    rush_argument *results;
    rush_ints options;  // a transform's aux count and out_dims, or the lengths of a custom function's lists
    const char *text;   // of a custom function's rule that could not be recorded: why
} rush_block;

typedef struct {
    rush_list in;
    rush_ints options;
    const char *text;
    rush_callable *bodies;
} rush_construct_call;

typedef struct {
    const char *name;
    int least_arguments, least_options, n_blocks;
    rush_list (*run)(const rush_construct_call *c);
    bool is_mode_block;  // its block runs once, and its values outlast it
    bool is_pure;        // so it can go if nothing uses its results
    bool needs_history;  // that the statements before it recorded
    // Of a loop whose block is one turn: what the first turn is given.
    rush_list (*first_turn)(const rush_construct_call *c);
} rush_construct;

struct rush_statement {
    rush_statement *next;
    const rush_op *op;
    void *attrs;
    int dest;  // or -1
    bool resizes_dest;
    const rush_construct *construct;
    rush_ints options;
    const char *text;
    rush_block *blocks;
    int n_arguments;
    rush_argument *arguments;
    int first_result, n_results;
    const char *remark;    // for readers: what it gave for the example
    const char *origin;    // a binding's name for the part of the model that made it. May be NULL
    const char *location;  // the user's line, which no file holds. May be NULL
    bool has_symbols;
    struct rush_death *deaths;
};

// A value that nothing needs after its statement.
typedef struct rush_death {
    struct rush_death *next;
    int value;
} rush_death;

// ---- The Program

typedef enum {
    RUSH_PARAMETER_PLACEHOLDER,
    RUSH_BUFFER_PLACEHOLDER,
    RUSH_CONSTANT_PLACEHOLDER,
    RUSH_INPUT_PLACEHOLDER
} rush_placeholder_kind;

typedef struct {
    const char *name;
    int64_t least, most;
} rush_free_dim;

// scale * dim + offset. With no dim, just the offset.
typedef struct {
    int dim;  // or -1
    int64_t scale, offset;
} rush_size_rule;

typedef struct {
    rush_placeholder_kind kind;
    const char *name;
    int value, ndim;
    rush_dtype dtype;
    bool requires_grad;
    bool is_integer;  // a free one. It has no dimensions, but one size, which is its value
    rush_size_rule *sizes;
    int64_t *example;     // its shape when it was exported
    int64_t *strides;     // that it must have, or be copied to have; NULL for any
    rush_tensor *tensor;  // held, unless it is an input
} rush_placeholder;

struct rush_program {
    atomic_int refs;
    rush_heap heap;
    rush_buffer dims, placeholders, held;  // `held`: the literals and the placeholders' tensors
    int n_values, n_inputs;
    rush_block body;
    const char **output_names;
    const char *host_notes;  // a binding's own: containers and the like. May be NULL
    _Atomic int64_t copies;  // that runs have made to give inputs their strides
    struct {
        atomic_bool is_busy;
        rush_compiled *calls;
        uint64_t digest;  // of the layouts that its tensors had for those
    } kept;               // by rush_infer
};

static inline int rush_count_sizes(const rush_placeholder *placeholder) {
    return placeholder->is_integer ? 1 : placeholder->ndim;
}
static inline rush_placeholder *rush_placeholders(const rush_program *p, int *count) {
    *count = (int)(p->placeholders.size / sizeof(rush_placeholder));
    return (rush_placeholder *)p->placeholders.data;
}
static inline rush_free_dim *rush_program_dims(const rush_program *p, int *count) {
    *count = (int)(p->dims.size / sizeof(rush_free_dim));
    return (rush_free_dim *)p->dims.data;
}

// ---- Building (program.c). What these return belongs to the Program.

rush_program *rush_new_program(void);
const char *rush_keep_text(rush_program *p, const char *text);  // NULL stays NULL
rush_ints rush_keep_ints(rush_program *p, rush_ints ints);
rush_tensor *rush_keep_tensor(rush_program *p, rush_tensor *t);
void *rush_keep_attributes(rush_program *p, const rush_schema *s, const void *attrs);
int rush_new_values(rush_program *p, int count);  // the first of them
// A placeholder for a new value, with t's dtype and fixed sizes. It holds t unless it is an input. Valid until the
// next. A number makes it an integer.
rush_placeholder *rush_add_placeholder(rush_program *p, rush_placeholder_kind kind, const char *name, rush_tensor *t);
void rush_name_outputs(rush_program *p);  // by their positions
// Drops unused pure statements and empty mode blocks, and finds where each value dies.
bool rush_finish_program(rush_program *p);

// Calls `visit` on each value that the statement itself uses, not counting its blocks. It may change the value.
typedef void rush_value_visitor(int *value, void *context);
void rush_visit_uses(rush_statement *s, rush_value_visitor *visit, void *context);
// The same for all of a block: its statements, theirs, and its results.
void rush_visit_block(rush_block *b, rush_value_visitor *visit, void *context);

// ---- Running (run.c)

// Holds a reference to each value that it has.
typedef struct {
    rush_program *program;
    rush_tensor **values;
} rush_frame;

void rush_set_value(rush_frame *frame, int value, rush_tensor *t);
rush_list rush_look_up(const rush_frame *frame, const rush_argument *arguments, int count);
// Runs a statement on these arguments, and returns its results without storing them.
rush_list rush_run_statement(rush_frame *frame, const rush_statement *s, rush_list arguments, rush_tensor *dest);
rush_list rush_run_block(rush_frame *frame, const rush_block *b, rush_list parameters);
// `state` replaces the parameters and buffers, in order, unless it is empty.
rush_list rush_run_with_state(rush_program *p, rush_list state, rush_list inputs);
// What such a run begins with: a checked tensor for each placeholder.
rush_list rush_bind_placeholders(const rush_program *p, rush_list state, rush_list inputs);

// ---- Constructs (constructs.c, control.c, loops.c, custom.c)

// clang-format off
#define RUSH_EACH_CONSTRUCT(X) \
    X(grad_mode) X(inference_mode) X(named) X(note) \
    X(size) X(scalar) X(item) X(guard) X(index) X(assign) X(restride) X(data) \
    X(set_data) X(detach) X(requires_grad) X(retain_grad) X(get_grad) X(set_grad) X(gradients) X(backward) X(grad) \
    X(tape) X(pull_back) X(jvp) X(jacobian) X(jacobian_blocks) X(vmap) X(cond) X(while_loop) X(custom) \
    X(scan) X(map) X(associative_scan)
// clang-format on
#define RUSH_DECLARE_CONSTRUCT(name) extern const rush_construct rush_##name##_construct;
RUSH_EACH_CONSTRUCT(RUSH_DECLARE_CONSTRUCT)
extern const rush_construct *const rush_constructs[];  // all of them, and then NULL

// Whether its statements have no arguments, and one option: on or off.
static inline bool rush_sets_mode(const rush_construct *c) { return c->is_mode_block && c->least_options; }

// A key as a construct's options and tensors, which follow `first`.
rush_construct_call rush_key_call(rush_list first, rush_key key);
rush_list rush_run_custom(rush_frame *frame, const rush_statement *s, rush_list inputs);
// A custom function's forward block returns these lists, one after another; its options are their lengths.
enum {
    RUSH_OUTPUTS,
    RUSH_SAVED,
    RUSH_SAVED_FOR_JVP,
    RUSH_DIRTY,
    RUSH_NOT_DIFFERENTIABLE,
    RUSH_KEPT,
    RUSH_CUSTOM_LISTS
};

// ---- Text (print.c, parse.c)

// With `to_store`, what no file may hold is an error.
void rush_print_program(rush_buffer *text, const rush_program *p, bool to_store);
void rush_print_argument(rush_buffer *text, rush_argument a);
// A Program whose placeholders have no tensors yet. NULL after an error.
rush_program *rush_parse_program(const char *text);

// ---- Other Programs from one (rewrite.c, merge.c, ahead.c)

// Copies statements to the end of a list, whose end it moves. `map` has the copy of each value, or -1 for one that the
// statements define.
void rush_copy_statements(rush_program *to, rush_statement ***end, const rush_statement *first,
                          const rush_statement *stop, int *map);
rush_argument *rush_copy_arguments(rush_program *to, const rush_argument *arguments, int count, const int *map);
rush_placeholder *rush_copy_placeholder(rush_program *to, const rush_placeholder *from, int *map);
rush_program *rush_copy_program(const rush_program *p);
// `usual`, made to accept also what `at_one` does, which was recorded with some dims at 1. NULL, with no error, if the
// two do different things.
rush_program *rush_merge_programs(const rush_program *usual, const rush_program *at_one);

// All three take the parameters and buffers as their first inputs. `forward` returns the outputs and then what it
// saves. `backward` takes that, and then a gradient for each output that requires one; `joint` takes the inputs, and
// then those. Both return a gradient, or NULL, for each input; `joint` puts the outputs first.
typedef struct {
    rush_program *joint, *forward, *backward;
} rush_halves;
bool rush_split_ahead(rush_program *p, rush_list inputs, bool guess_strides, rush_halves *split, bool *differentiable);

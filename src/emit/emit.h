// Emitting C: a Program's step is traced and planned, but never run, and what each plan would launch is printed.
//
// A plan has fixed sizes and no branches. So the step is traced for each *case*, which is one value of each free size,
// and along each path through its conds. Every case and path thus makes the calls that the library would make there.
// The file stays small because code and numbers are kept apart: launches that differ only in their numbers share one
// function, a *stage*, and a table, the *script*, says which stages run, in what order, and with what numbers.
//
//   sizes.c     lists the cases
//   step.c      runs the forward pass, its vjp or a training step on stand-ins for the tensors
//   control.h   takes each path through branches and loops, and cuts the trace where they test
//   memory.c    gives each storage a place: an argument, an array or the workspace
//   stages.c    prints a plan's fusion groups; calls.c takes its other nodes
//   launches.c  prints what a node's own driver launches, whatever its op
//   script.c    parts what was printed into stages and tables
//   source.c    puts the kernels' headers in front, once for each element type
//   arrays.c    prints the weights and the tables, or lays them out in a file
//   header.c    prints the interface; files.c prints the rest, and writes the files
//
// runtime/ holds what emitted code has in place of the library. It is embedded as text.
#pragma once

#include "base/platform/atomic_file.h"
#include "compile/replay/replay.h"
#include "compile/running/jit.h"
#include "compile/running/opaque_nodes.h"
#include "compile/tracing/trace.h"
#include "emit/runtime/statuses.h"
#include "emit/tables.h"
#include "export/program.h"
#include "tensor/launch_list.h"

// ---- The emitter

// A Dim of the Program. Unless it is an argument of the emitted function, it has one value.
typedef struct {
    const char *name;
    bool is_argument;
    int64_t least, most, step, value;  // the last in the current case
} rush_emitted_size;

// An array that the emitted function takes. Each that it might take has one of these.
typedef struct rush_emitted_argument {
    const char *role, *name;  // the role starts its name in C
    bool is_present, is_result, is_written;
    rush_dtype dtype;  // none until a path has met it
    int ndim;
    int64_t *shape;  // in the current case, if
    bool has_shape;
    int64_t most_elements;
    const struct rush_emitted_argument *like;  // whose shape it has: itself, or a seed's output
    int first_dim;                             // in the script's `dims`, if it is like itself
} rush_emitted_argument;

// An array that outlasts a call: the model's state, the optimizer's, or a table.
typedef struct {
    const char *name;          // in C. That of the model's state is chosen last
    const char *label;         // its name in the model, if it is the model's
    const rush_tensor *shown;  // with that, the tensor
    rush_dtype dtype;
    const char *values;  // NULL for zeros
    size_t bytes;
    bool is_used, is_written, is_in_file;
    int64_t file_offset;
} rush_emitted_array;

// Emitted code finds all memory through one table of addresses, `a`: these, the arguments, and then the arrays.
enum { RUSH_WORKSPACE_SLOT, RUSH_TWISTER_SLOT, RUSH_FIRST_ARGUMENT_SLOT };

typedef struct {
    int slot;
    int64_t offset;  // in bytes
} rush_place;

// The places in the workspace that one stretch gives out. A run that repeats the start of an earlier path must give the
// same ones, though it skips what joins, and so may see other storages as dead. It therefore repeats these choices.
typedef struct {
    size_t start;         // of its entries in the emitter's `placed`
    rush_buffer choices;  // int64_t, for each place: the offset of the dead room that it took, or -1
    int n_chosen;         // in this run
} rush_stretch_places;

// What the stages use of one element type.
typedef struct {
    rush_interner headers, loop_texts;
    rush_buffer loops;
    bool used, tiled;
} rush_section;

// A call of a stage. If that returns other than 0 the script goes on at `target` or, with none, gives that status.
typedef struct {
    int32_t stage, target;
} rush_stage_call;

typedef struct {
    rush_buffer text;            // of the stage that is being printed
    rush_buffer calls, numbers;  // of the current case: rush_stage_call, and int64_t for each hole
    size_t called_numbers;       // the bytes of those that belong to finished calls
    int silence;                 // while it is positive, calls are dropped

    rush_interner stages;    // their texts, with holes
    rush_interner routines;  // the lists of calls that the cases make
    rush_buffer operands;    // rush_columns for each routine, with a row for each of its cases
    rush_columns shapes;     // the arguments', with a row for each case that the model takes
    rush_buffer cases;
    int64_t n_refused;

    rush_buffer functions;  // these are the finished form
    int64_t *dims;          // of the present arguments, one after another: a size, or ~its place in a case's row
    int n_dims, longest_row;
} rush_script;

typedef struct {
    rush_emit_options options;
    const char *name;  // that starts each public one
    rush_heap heap;
    rush_program *program;  // a copy
    rush_emitted_size *sizes;
    rush_emitted_argument *arguments;
    rush_emitted_array *arrays;
    int n_sizes, n_arguments, n_arrays;
    int settings;  // the array of the optimizer's options, or -1
    bool draws;

    bool differentiates, writes_in_place;  // somewhere in the step
    struct rush_paths *paths;              // of the innermost stretch that is being explored
    uint64_t flushes;                      // that the trace should have counted
    rush_kept_error refusal;               // the first error that the model raised in any case or path

    rush_buffer placed;            // the storages that have places
    rush_stretch_places *stretch;  // the innermost
    int64_t top;                   // of those in the workspace
    rush_place *bases;             // for each buffer of the plan that is being printed
    int64_t scratch_end, workspace_bytes;
    rush_interner constants, constant_heads;
    rush_buffer latest_constants;

    rush_script script;
    rush_section sections[RUSH_ELEMENT_TYPES];
    rush_interner taken;    // the names given so far
    const char *file_name;  // of the weights, if
    bool has_file;
    int64_t file_bytes;  // after its header
    uint64_t fingerprint;
} rush_emitter;

static inline bool rush_emits_training(rush_emit_options o) { return o.kind >= RUSH_EMIT_SGD; }
static inline int rush_slot_of_array(const rush_emitter *e, int array) {
    return RUSH_FIRST_ARGUMENT_SLOT + e->n_arguments + array;
}

// Those that the emitted function takes.
#define RUSH_EACH_SIZE(size, e)                                                                \
    for (const rush_emitted_size *size = (e)->sizes; size < (e)->sizes + (e)->n_sizes; size++) \
        if (size->is_argument)
#define RUSH_EACH_ARGUMENT(a, e)                                                                      \
    for (const rush_emitted_argument *a = (e)->arguments; a < (e)->arguments + (e)->n_arguments; a++) \
        if (a->is_present)

#define RUSH_PUT(text, ...) rush_buffer_printf(text, __VA_ARGS__)

// ---- Words (words.c). The strings belong to the scope, and are empty after a failure.

__attribute__((format(printf, 1, 2))) const char *rush_c_format(const char *format, ...);
const char *rush_c_type(rush_dtype dtype);
const char *rush_c_quoted(const char *text);
const char *rush_c_identifier(const char *text);  // which may start with a digit
const char *rush_c_capitals(const char *identifier);
const char *rush_c_unique(rush_emitter *e, const char *start, const char *text);
void rush_c_number(rush_buffer *text, const void *value, rush_dtype dtype);
const char *rush_c_double(double value);

// ---- Cases (sizes.c)

bool rush_find_sizes(rush_emitter *e);
bool rush_has_size_arguments(const rush_emitter *e);
int64_t rush_count_cases(const rush_emitter *e);
// Sets each size's value. In the order of the cases, the last size changes fastest.
void rush_choose_case(rush_emitter *e, int64_t number);

// ---- The step (step.c)

// Fills the script with every case.
void rush_trace_step(rush_emitter *e, const rush_program *program);

// ---- Paths (control.c, paths.c)

// Gives the Program's copy constructs that print their branches, and notes what else it does.
void rush_take_over_control(rush_emitter *e);
// Prints what `stretch` does, calling it once for each of its paths. False if it raised an error on all of them.
bool rush_explore(rush_emitter *e, void (*stretch)(void *context), void *context);
// Prints the calls that are waiting in the trace; after an error it only drops them.
void rush_print_trace(rush_emitter *e);
// Whether the pending error is that the sealed thread was asked for what only running could tell.
bool rush_is_seal_refusal(void);

// ---- Memory (memory.c)

// The tables are the first arrays.
enum { RUSH_CONSTANTS, RUSH_SCRIPT, RUSH_NUMBERS, RUSH_ROWS, RUSH_ROW_STARTS, RUSH_TABLES };

// Gives t's storage a place. From then on it stands for what will be there, and its values can't be read. Returns t.
rush_tensor *rush_c_place(rush_emitter *e, rush_tensor *t, rush_place place);
// A tensor with a place of its own in the workspace.
rush_tensor *rush_c_room_like(rush_emitter *e, const rush_tensor *t);
rush_operand rush_c_operand(rush_emitter *e, const rush_tensor *placed);
// Needs the trace's lock. Places the results that outlast the trace; with a plan, also sets `bases` for it.
void rush_place_buffers(rush_emitter *e, const rush_thread_trace *trace, const rush_plan *plan);
void rush_hide_placed_values(const rush_emitter *e);
// Whether it got its place before `placed` had that size.
bool rush_was_placed_before(const rush_emitter *e, const rush_storage *s, size_t size);
// Ends the places that were given since `placed` had that size.
void rush_expire_places(rush_emitter *e, size_t since);
void rush_free_places(rush_emitter *e);

rush_place rush_c_place_of(rush_emitter *e, rush_operand o);
rush_operand rush_c_operand_at(rush_place place, rush_dtype dtype);  // which has no shape yet
// Room that lasts until the plan's stage ends.
rush_operand rush_c_room(rush_emitter *e, int64_t bytes);
rush_operand rush_c_scratch(rush_emitter *e, rush_dtype dtype, rush_ints shape);
rush_operand rush_c_constant(rush_emitter *e, rush_dtype dtype, const void *values, size_t bytes);
// Without strides it is contiguous.
rush_operand rush_c_relayout(rush_operand o, rush_ints shape, const int64_t *strides);

static inline rush_ints rush_operand_shape(const rush_operand *o) { return (rush_ints){o->shape, o->ndim}; }

// ---- The script (script.c)

// Adds to the stage that is being printed. %s and %d are printf's. The others make holes, whose numbers may differ
// from call to call: %n takes an int64_t; %r a double; %l a rush_ints, for a list in braces; and %a a rush_operand, for
// a `void *`.
void rush_c_say(rush_emitter *e, const char *format, ...);
// Ends that stage, and calls it. Returns the call's position, which is -1 in silence.
int rush_c_call(rush_emitter *e);
static inline int rush_c_next_call(const rush_emitter *e) {
    return (int)(e->script.calls.size / sizeof(rush_stage_call));
}
void rush_c_aim(rush_emitter *e, int call, int target);
// Drops the calls from that position on, and any unfinished one. `numbers` is what called_numbers was then.
void rush_c_take_back(rush_emitter *e, int call, size_t numbers);
void rush_end_case(rush_emitter *e, bool is_taken);
// Makes the tables, and the finished form.
void rush_finish_script(rush_emitter *e);
// One of `dims`, in a case. Negative if the model refuses the case.
int64_t rush_dim_in_case(const rush_emitter *e, int dim, int64_t number);
void rush_free_script(rush_script *s);

// ---- Stages (stages.c)

void rush_print_stages(rush_emitter *e, const rush_plan *plan);
// The suffix that the names in this header have for an element type.
const char *rush_c_use_header(rush_emitter *e, const char *header, rush_dtype compute);
// Declares `epilogue`, for a product whose result is `matrix`.
void rush_c_epilogue(rush_emitter *e, const rush_fusion_group *g, rush_operand matrix);
// A pointwise op, or with none a copy, whose inputs broadcast to `out`.
void rush_c_map(rush_emitter *e, const rush_op *op, rush_dtype compute, rush_operand out, const rush_operand *in,
                int count);

// ---- Nodes (calls.c) and their launches (launches.c)

void rush_print_call(rush_emitter *e, const rush_ir_node *node);
void rush_print_product(rush_emitter *e, const rush_ir_node *node, const rush_fusion_group *epilogue);

typedef struct {
    rush_driver *driver;
    const void *context;
    const rush_operand *operands;       // what the driver's relative addresses stand for
    const rush_fusion_group *epilogue;  // of a product, and
    const rush_operand *product;
} rush_launcher;
void rush_print_launches(rush_emitter *e, rush_launcher launcher);

// ---- Arrays (arrays.c) and the interface (header.c)

// Names the arrays, and decides which are in a file.
void rush_lay_out_arrays(rush_emitter *e, const char *stem);
void rush_declare_arrays(rush_buffer *text, const rush_emitter *e);
void rush_define_arrays(rush_buffer *text, const rush_emitter *e);
void rush_write_weights(rush_atomic_file *file, const rush_emitter *e);

const char *rush_c_verb(const rush_emitter *e);
void rush_print_header(rush_buffer *text, rush_emitter *e);

// ---- The kernels' sources (source.c)

typedef struct {
    const char *condition, *header;  // the conditions make one #if
    rush_vector_shape vectors;
    bool may_have_bfloat16_dots;
} rush_emitted_isa;
enum { RUSH_EMITTED_ISAS = 5 };
extern const rush_emitted_isa rush_emitted_isas[RUSH_EMITTED_ISAS];

const char *rush_c_suffix(rush_dtype compute);
void rush_print_kernels(rush_buffer *text, const rush_emitter *e);

// Emitting C: a Program's step is recorded as for a static call, and its plan is printed.
//
//   step.c      runs the forward pass, its vjp or a training step on a copy of the Program, and records it
//   memory.c    gives each buffer an address: an argument, a static array or a place in the workspace
//   stages.c    prints a function for each stage: a fusion group, or a node, which calls.c takes
//   launches.c  prints what a node's own driver launches, whatever its op
//   source.c    puts the kernels' headers in front, once for each element type
//   files.c     prints the interface, and writes the two files
//
// runtime/ holds what emitted code has in place of the library. It is embedded, never compiled.
#pragma once

#include "compile/replay/replay.h"
#include "compile/running/jit.h"
#include "export/program.h"
#include "tensor/launch_list.h"
#include "compile/running/opaque_nodes.h"

// ---- The step

typedef struct {
    const char *role, *name;  // the role starts its name in C
    rush_tensor *tensor;      // contiguous
    bool is_result;
} rush_step_argument;

// A parameter, buffer or constant, and the copy of it that the recording has worked on.
typedef struct {
    const char *name;
    rush_tensor *original, *copy;
} rush_step_state;

// Its tensors and arrays belong to the scope.
typedef struct {
    rush_emit_options options;
    rush_program *program;  // the copy
    rush_recording *recording;
    int n_arguments, n_states;
    rush_step_argument *arguments;
    rush_step_state *states;
    rush_tensor *settings;  // the optimizer's
} rush_emitted_step;

static inline bool rush_emits_training(rush_emit_options o) { return o.kind >= RUSH_EMIT_SGD; }
// Either way, rush_free_step must follow.
bool rush_record_step(rush_emitted_step *step, const rush_program *program, rush_emit_options options);
void rush_free_step(rush_emitted_step *step);

// ---- The text

// What the stages use of one element type. Each buffer but `loops` is a list of strings.
typedef struct {
    rush_buffer headers, loop_texts, loops;
    bool used, tiled;
} rush_section;

typedef struct {
    const rush_emitted_step *step;
    const rush_plan *plan;
    const char *name;      // that starts each public one
    const char **bases;    // an expression for each buffer
    bool *writes;          // for each argument
    rush_buffer taken;     // the names given so far
    rush_buffer declared;  // for the header
    rush_buffer data, stages, body;
    rush_section sections[RUSH_ELEMENT_TYPES];
    int n_constants;
    int64_t scratch_start, scratch_end, workspace_bytes;
} rush_emitter;

#define RUSH_PUT(text, ...) rush_buffer_printf(text, __VA_ARGS__)
// A line of the stage that is being printed.
#define RUSH_SAY(e, ...) (RUSH_PUT(&(e)->stages, "    " __VA_ARGS__), RUSH_PUT(&(e)->stages, "\n"))

// ---- Words (words.c). The strings belong to the scope, and are empty after a failure.

__attribute__((format(printf, 1, 2))) const char *rush_c_format(const char *format, ...);
const char *rush_c_type(rush_dtype dtype);
const char *rush_c_ints(const int64_t *items, int count);  // in braces
const char *rush_c_quoted(const char *text);
const char *rush_c_identifier(const char *text);  // which may start with a digit
const char *rush_c_unique(rush_emitter *e, const char *start, const char *text);
void rush_c_number(rush_buffer *text, const void *value, rush_dtype dtype);
const char *rush_c_integer(int64_t value);
const char *rush_c_double(double value);
// Adds a string to a list unless it is there, and returns its position.
int rush_c_intern(rush_buffer *list, const char *item, bool *is_new);

// ---- Memory (memory.c)

void rush_place_buffers(rush_emitter *e);
// An expression of type `void *`.
const char *rush_c_address(rush_emitter *e, rush_operand o);
// Room that lasts until the stage ends.
rush_operand rush_c_scratch(rush_emitter *e, rush_dtype dtype, rush_ints shape);
const char *rush_c_room(rush_emitter *e, int64_t bytes);
// A constant array, which has no shape yet.
rush_operand rush_c_constant(rush_emitter *e, rush_dtype dtype, const void *values, size_t bytes);
// Without strides it is contiguous.
rush_operand rush_c_relayout(rush_operand o, rush_ints shape, const int64_t *strides);

static inline rush_ints rush_operand_shape(const rush_operand *o) { return (rush_ints){o->shape, o->ndim}; }

// ---- Stages (stages.c)

void rush_print_stages(rush_emitter *e);
// The name that a function or type of this header has for an element type.
const char *rush_c_kernel(rush_emitter *e, const char *header, const char *name, rush_dtype compute);
// Declares `job`, a rush_tile_job.
void rush_c_tile_job(rush_emitter *e, const rush_fusion_group *g, const rush_operand *targets);
const char *rush_c_tile_scratch(rush_emitter *e, const rush_tiling *t);
// A pointwise op, or with none a copy, whose inputs broadcast to `out`.
void rush_c_map(rush_emitter *e, const rush_op *op, rush_dtype compute, rush_operand out, const rush_operand *in,
                int count);

// ---- Nodes (calls.c) and their launches (launches.c)

void rush_print_call(rush_emitter *e, const rush_ir_node *node);
void rush_print_product(rush_emitter *e, const rush_ir_node *node, const rush_fusion_group *epilogue);
// `operands` are what the driver's relative addresses stand for.
void rush_print_launches(rush_emitter *e, rush_driver *driver, const void *context, const rush_operand *operands);

// ---- The kernels' sources (source.c)

typedef struct {
    const char *condition, *header;  // the conditions make one #if
    rush_vector_shape vectors;
} rush_emitted_isa;
enum { RUSH_EMITTED_ISAS = 4 };
extern const rush_emitted_isa rush_emitted_isas[RUSH_EMITTED_ISAS];

const char *rush_c_suffix(rush_dtype compute);
void rush_print_kernels(rush_buffer *text, const rush_emitter *e);

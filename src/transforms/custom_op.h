// Custom ops: descriptors that are made at run time.
//
//   rush_call_op       applies autocast; from here a capture takes the whole call
//   .invoke            checks the arguments, and then runs `compose` or is a custom function     custom_op.c
//   its forward        an interceptor takes the call, or the kernel runs at once                 custom_kernel.c
//   .shape, .run       the fake and the kernel, where primitives are kept to run again           custom_kernel.c
//
// ATen's schemas allow more than a rush_schema does, so all custom ops have one signature, which is rush_op_call's:
// `name(Tensor[] inputs, int[]? lengths=None, str? text=None) -> Tensor[]`.
#pragma once

#include "transforms/transforms.h"

// ---- Schemas (custom_schema.c)

typedef enum {
    RUSH_TENSOR_SLOT,
    RUSH_INT_SLOT,
    RUSH_FLOAT_SLOT,
    RUSH_BOOL_SLOT,
    RUSH_SCALAR_SLOT,
    RUSH_TEXT_SLOT,  // any other type, which is not among the inputs
} rush_slot_type;

// A parameter or a result.
typedef struct {
    const char *name;
    rush_slot_type type;
    bool is_list, is_optional, has_optional_items;
    bool is_aliased, is_written;  // as in Tensor(a) and Tensor(a!)
} rush_slot;

typedef struct {
    const char *name;  // namespace::name, or namespace::name.overload
    const rush_slot *parameters, *results;
    int n_parameters, n_results;
} rush_custom_schema;

// What the schema points to is put in `room`, which is zeroed and has rush_custom_schema_room(text) bytes.
size_t rush_custom_schema_room(const char *text);
bool rush_parse_custom_schema(rush_custom_schema *schema, const char *text, void *room);
// The parameter that each input belongs to, in an array of the innermost scope. NULL if the call doesn't fit the
// schema.
const rush_slot **rush_match_arguments(const rush_custom_schema *schema, const rush_op_call *call);
// The number of results, or -1 if it varies.
int rush_fixed_result_count(const rush_custom_schema *schema);

// ---- Definitions (custom_op.c)

typedef struct {
    rush_ints lengths;
    const char *text;
} rush_custom_attrs;

// One never changes or dies, so graphs, plans and Programs simply point to it.
struct rush_custom_op {
    rush_op op;
    rush_schema signature;
    rush_custom_schema schema;
    rush_op_rules rules;
    rush_custom function;
    bool is_defined;
    const rush_custom_op *_Atomic *latest;  // of its name, which is the one that a call runs
    const rush_custom_op *earlier;          // of any name
    const rush_custom_op *_Atomic newest;   // what `latest` points to, in the first of a name
};

// The descriptor of that name. The op may still be undefined, as it is when a Program is loaded first.
const rush_op *rush_custom_op_named(const char *name);

static inline rush_op_call rush_op_call_of(const rush_call *c) {
    const rush_custom_attrs *attrs = c->attrs;
    return (rush_op_call){.inputs = {c->in, c->n_in},
                          .lengths = attrs->lengths,
                          .text = attrs->text,
                          .context = c->op->custom->rules.context};
}

// ---- Beneath autograd (custom_kernel.c)

rush_list rush_execute_custom(const rush_call *c, const rush_slot **slots);
bool rush_custom_shape(const rush_call *c);
void rush_custom_run(const rush_call *c);

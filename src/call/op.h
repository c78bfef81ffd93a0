// What an op is, and the one function through which every op is called.
//
// An op is a descriptor, written once, beside its rules:
//
//     RUSH_OP(cumsum, "cumsum(Tensor input, int dim, *, Dtype? dtype=None) [inplace]", .shape = ..., ...);
//
// tools/index_ops.py reads the signature and writes the C prototypes, the `cumsum_attrs` struct, the table that
// Python parses arguments from, and the stubs. The first word is the C name; ops that share a Python name are
// overloads, tried in order. Without a signature's `name(...)`, a pointwise op takes `input` and `other`.
//
// An op has ATen's name wherever ATen has one. A private primitive that does the work of a public op is prim_NAME in C,
// and NAME to the profiler.
//
//   Types     Tensor; Operand, a tensor or a number; Scalar, a number or a 0-d tensor; Tensor[]. These are the
//             call's inputs. int, float, bool, int[], Dtype, Format, Generator and str are its attributes.
//             `?` allows None. `*` starts the keyword-only parameters.
//   C forms   rush_NAME takes the parameters before the first default, or before `|`; rush_NAME_with takes all.
//   Results   one tensor, or `-> (name, name)`, or `-> Tensor[]` with a .count rule.
//   Tags      By default an op is a function and a method. `function`, `method`, `functional` (for nn.functional)
//             `c` (not in Python) and `private` narrow that. `inplace` adds NAME_, and `mutator` leaves only NAME_.
//             `factory` adds device=, requires_grad= and the like. `verdict` makes the result a Python bool. `variadic`
//             lets Python spread a Tensor[] over the arguments. `alias=NAME` is another name. For a pointwise op,
//             `name=NAME` renames it and `other=NAME` renames `other`. `foreach` gives Python _foreach_NAME, and
//             `foreach=NAME` gives it under another name.
#pragma once

#include "tensor/map.h"

typedef struct rush_op rush_op;
struct rush_cut;

// ---- Signatures, as data

typedef enum {
    RUSH_TENSOR_PARAMETER,
    RUSH_OPERAND_PARAMETER,
    RUSH_SCALAR_PARAMETER,
    RUSH_TENSORS_PARAMETER,
    RUSH_INT_PARAMETER,
    RUSH_FLOAT_PARAMETER,
    RUSH_BOOL_PARAMETER,
    RUSH_INTS_PARAMETER,
    RUSH_DTYPE_PARAMETER,
    RUSH_FORMAT_PARAMETER,
    RUSH_GENERATOR_PARAMETER,
    RUSH_STR_PARAMETER,
} rush_parameter_type;

typedef struct {
    const char *name;
    rush_parameter_type type;
    int place;  // which input, or the offset in the attributes
    bool optional, has_default;
} rush_parameter;

static inline bool rush_is_attribute(const rush_parameter *p) { return p->type > RUSH_TENSORS_PARAMETER; }
// Of one that is neither a list nor a text.
static inline size_t rush_attribute_size(const rush_parameter *p) {
    return p->type == RUSH_BOOL_PARAMETER                                        ? sizeof(bool)
           : p->type == RUSH_DTYPE_PARAMETER || p->type == RUSH_FORMAT_PARAMETER ? sizeof(rush_dtype)
                                                                                 : sizeof(int64_t);
}

enum { RUSH_MAX_INPUTS = 8, RUSH_MAX_PARAMETERS = 16, RUSH_MAX_ATTRS_SIZE = 128 };

typedef struct {
    const char *name;
    const char *c_name;  // which tells overloads apart, and is what a saved Program calls it
    bool is_public;      // in C or in Python, so it stays as it is
    const rush_parameter *parameters;
    int count, positional;
    int inputs;         // not counting a list, whose tensors follow them
    unsigned optional;  // the inputs that may be NULL
    int outputs;        // 0 if .count decides
    const char *const *output_names;
    const void *defaults;  // of the attributes
    size_t attrs_size;
    bool has_pointers;  // some attribute points to an array or a string
    int dtype_end;      // the offset just past its dtype attribute; 0 if it has none
} rush_schema;

bool rush_same_attribute(const rush_parameter *p, const void *a, const void *b);
bool rush_same_attributes(const rush_schema *s, const void *a, const void *b);

// ---- Calls

typedef struct rush_call {
    const rush_op *op;
    rush_tensor **in;  // the call may replace entries
    int n_in;
    const void *attrs;  // the op's NAME_attrs
    rush_tensor *dest;  // for the in-place and out= forms: where the result goes
    bool resizes_dest;  // out= may change its shape
    rush_tensor **out;
    int n_out;
} rush_call;

// Runs an op with one result, which is `dest` if that is given.
rush_tensor *rush_invoke(rush_call *c);
// Runs an op with several results.
rush_list rush_invoke_many(rush_call *c);
// The inputs of an op that takes a list, as one array that belongs to the innermost scope.
rush_tensor **rush_join_inputs(rush_list first, rush_list rest);

// Where an input's gradient goes; see autograd/autograd.h.
typedef struct rush_edge {
    rush_node *node;  // at most one of these two is set
    rush_tensor *leaf;
    int output_index;
    rush_dtype dtype;
    rush_ints shape;
} rush_edge;

// What a derivative rule sees. Saved tensors are NULL unless the op asked for them.
typedef struct {
    const rush_op *op;
    const void *attrs;
    rush_tensor *const *in, *const *out;
    rush_tensor *const *grads;  // one per output; NULL where none arrived
    rush_tensor *grad;          // the first of those
    const rush_edge *edges;
    const bool *wanted;
    int n_in, n_out;
    rush_node *node;
} rush_pullback;

// What a batching rule sees. It runs below the batch level, and each of its results has the batch in front.
typedef struct {
    const rush_op *op;
    const void *attrs;
    rush_tensor **in;  // which the rule may replace; those that are `batched` have the batch in front
    const bool *batched;
    rush_tensor *const *sample_in, *const *sample_out;  // the layouts of one sample's call
    rush_tensor **out;
    int n_in, n_out;
    int64_t size;
    rush_randomness randomness;
} rush_batch;

static inline rush_ints rush_input_shape(const rush_pullback *p, int input) { return p->edges[input].shape; }
static inline rush_dtype rush_input_dtype(const rush_pullback *p, int input) { return p->edges[input].dtype; }

// ---- Descriptors

typedef enum {
    RUSH_GENERAL,
    RUSH_POINTWISE,  // the inputs broadcast, and an element depends only on the same position
    RUSH_VIEW,       // the results share the first input's storage
} rush_kind;

// How a pointwise op's dtype follows from its inputs' common one.
typedef enum {
    RUSH_PROMOTE,
    RUSH_NOT_BOOL,
    RUSH_TO_FLOAT,  // integers become the default float
    RUSH_FLOATS,    // integers are refused
    RUSH_INTEGERS,  // floats are refused
    RUSH_COMPARE,   // the result is bool
    RUSH_SELECT,    // the last input is a condition, and has no say
} rush_promotion;

// What compile can make of a primitive that is not pointwise, in order to fuse it.
typedef enum {
    RUSH_LOWER_CALL,           // nothing: it stays a call
    RUSH_LOWER_ZEROS,          // a copy of 0
    RUSH_LOWER_CONCATENATION,  // a copy of each input; its attributes are cat's
    RUSH_LOWER_PADDING,        // with zeros, a fill and a copy; its attributes are prim_pad's
    RUSH_LOWER_REDUCTION,      // its attributes begin as amax's do
    RUSH_LOWER_MEAN,           // a sum and a division
    RUSH_LOWER_PRODUCT,        // in[0] @ in[1]
    RUSH_LOWER_LINEAR,         // in[0] @ in[1].T + in[2]
    RUSH_LOWER_CONVOLUTION,    // through a window of one element, a product; it is prim_convolution
} rush_lowering;

// For .out_rules: what PyTorch asks of this op's out= beyond the usual.
enum { RUSH_OUT_APART = 1 /* from the inputs */, RUSH_OUT_SAME_DTYPE = 2 /* as the result */ };

// For .saves and .fixed. RUSH_IN(7) stands for every later input too.
#define RUSH_IN(i) (1u << (i))
#define RUSH_INS_FROM(i) (255u >> (i) << (i))
#define RUSH_OUT(i) (256u << (i))

struct rush_op {
    const rush_schema *schema;
    const char *signature;
    const char *node;  // what Python shows as grad_fn, if not NameBackward0
    rush_kind kind;

    // A call with complex tensors runs as it is if the op is a view or .takes_complex. Otherwise .on_complex runs in
    // its place (see ops/complex/rules.h), or it is refused, so that an op which knows no such numbers gives no wrong
    // one.
    bool takes_complex;
    const rush_op *on_complex;
    // A call with sparse tensors runs as it is only if the op .takes_sparse, as one that merely makes an alias does.
    // Otherwise .on_sparse stands for .compose; see ops/sparse/rules.h.
    bool takes_sparse;
    rush_tensor *(*on_sparse)(const rush_call *c);
    // Under autocast: the dtype that its floating-point inputs get, or RUSH_AUTO to leave them.
    rush_dtype (*autocast)(const rush_call *c);

    // Looks at the arguments and may name another op to run in this one's place, on the leading inputs.
    const rush_op *(*select)(const rush_call *c);
    // The op as other op calls. It returns the first result, and stores the others in c->out.
    rush_tensor *(*compose)(const rush_call *c);
    int (*count)(const rush_call *c);  // of the results; negative after an error
    // Of an op that was defined at run time, which takes its calls from rush_invoke_many; see transforms/custom_op.h.
    const rush_custom_op *custom;
    rush_list (*invoke)(const rush_call *c);

    // A primitive has .shape: it checks the arguments and puts results without data in c->out. Then .check, if
    // any, looks at values that could be errors, and .run computes. A primitive that also has .compose but no
    // derivative is a fast path, which gives way to its composition when autograd must record it.
    bool (*shape)(const rush_call *c);
    bool (*check)(const rush_call *c);
    void (*run)(const rush_call *c);
    bool launches;       // .check and .run only launch, copy and map, so they can be listed; see tensor/launch.h
    bool widens;         // .run sees inputs and results as float32, float64 or int64 only
    bool widens_itself;  // with .widens: .run is given the narrow ones, and widens only what it must
    bool works_inplace;  // .run accepts the first input as its result, or .compose ends with rush_finish
    bool writes_rows;    // .run accepts results of any strides whose last is 1
    unsigned writes;     // inputs that .run changes
    unsigned models;     // inputs whose layout alone matters
    unsigned out_rules;
    bool immediate;  // compile runs it at the call, as it does a random op, unless the call is recorded for replay
    rush_lowering lowering;
    rush_reducer reducer;  // with RUSH_LOWER_REDUCTION

    // How a large call can be done a piece at a time, to save memory; see call/cuts.h.
    bool (*cut)(const rush_call *c, struct rush_cut *cut);

    // The gradient for one input, in any shape and dtype that sums and casts to it; or for all at once.
    rush_tensor *(*vjp)(const rush_pullback *p, int input);
    void (*vjp_all)(const rush_pullback *p, rush_tensor **grads);
    uint16_t saves[RUSH_MAX_INPUTS];  // what each input's gradient needs
    unsigned fixed;                   // inputs and outputs that have no derivative

    // Forward mode: the first result's tangent, given the inputs' (NULL for none). Or, with no rule, the inputs in
    // which the op is jointly linear, so that it is its own rule.
    rush_tensor *(*jvp)(const rush_call *c, rush_tensor *const *tangents);
    unsigned linear;

    // vmap: returns the first result, and stores the others in b->out. call/batching.h has the rules that many ops
    // share. A fast path with no rule gives way to its composition.
    rush_tensor *(*batch)(const rush_batch *b);
    bool random;  // so its rule runs even if no input is batched

    // Pointwise ops; see kernels/pointwise/stamps.h.
    rush_promotion promotion;
    int cost;             // of an element, in additions
    const char *formula;  // the name of its function of `val`
    rush_loop *const (*loops)[RUSH_ELEMENT_TYPES];
    rush_narrow_loop *const *const *narrow_loops;  // by ISA, and then by dtype from bool to int32
    const rush_op *chains[3];
    // Of a chain made with RUSH_SLOPE. Given one d and a row of x, these also write the op's value, to in[2].
    rush_loop *const (*paired_loops)[RUSH_ELEMENT_TYPES];
};

// For .autocast: products run in the half type that the thread asked for, and what needs range or accuracy in float32.
rush_dtype rush_autocast_to_half(const rush_call *c);
rush_dtype rush_autocast_to_float32(const rush_call *c);

#define RUSH_OP(name, ...) const rush_op rush_op_##name = {.schema = &rush_schema_##name, .signature = __VA_ARGS__}

static inline unsigned rush_input_bit(int input) {
    return RUSH_IN(input < RUSH_MAX_INPUTS ? input : RUSH_MAX_INPUTS - 1);
}
static inline bool rush_is_differentiable(const rush_op *op) { return op->vjp || op->vjp_all; }

// What rush_invoke does once the call is known to be complete, at the innermost level. c->out must have room.
void rush_dispatch(rush_call *c);
// For a call that involves a complex dtype: makes c->op an op that can take it, or fails.
bool rush_route_complex(rush_call *c);

static inline rush_dtype rush_asked_dtype(const rush_call *c) {
    int end = c->op->schema->dtype_end;
    return end ? ((const rush_dtype *)((const char *)c->attrs + end))[-1] : RUSH_AUTO;
}

// ---- The backend: a primitive's shape, check and run, with no autograd

bool rush_execute(rush_call *c);
bool rush_has_meta_input(const rush_call *c);
// For a call with a meta tensor: refuses another that has values, since they would silently count for nothing.
bool rush_require_one_device(const rush_call *c);
static inline bool rush_is_narrow(const rush_tensor *t) { return t && rush_dtypes[t->dtype].compute != t->dtype; }
// Just .run, on operands that have their data, widened if the op asks for that.
void rush_run_kernel(const rush_call *c);
// For a .run that widens only some calls: runs it again on wide copies, and rounds what it wrote.
void rush_run_widened(const rush_call *c);
// Before a call with out=, for each of its destinations: checks the op's .out_rules.
bool rush_prepare_out(const rush_call *c, const rush_tensor *dest);
// Checks that c->dest can take this result, giving it the result's shape if it is an out= argument.
bool rush_fit_destination(const rush_call *c, const rush_tensor *result);

// ---- Every op, for bindings

enum {
    RUSH_AS_FUNCTION = 1,
    RUSH_AS_METHOD = 2,
    RUSH_AS_FUNCTIONAL = 4,
    RUSH_AS_INPLACE = 8,
    RUSH_AS_FACTORY = 16,
    RUSH_AS_VARIADIC = 32,
    RUSH_AS_VERDICT = 64,
};

typedef struct {
    const char *name;
    const rush_op *op;
    unsigned forms;
} rush_op_entry;

extern const rush_op_entry rush_op_table[];       // sorted by name, ending with a NULL one
extern const rush_op_entry rush_foreach_table[];  // likewise, for _foreach_NAME

#ifdef RUSH_CHECKED
extern void (*rush_observe_op)(const rush_op *op);  // sees each call, so that a test can tell which ops it missed
#endif

#include "op_index.h"

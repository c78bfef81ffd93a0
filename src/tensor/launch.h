// Launching a kernel: the one way in which an op runs one.
//
// A launch is data: a kernel, its arguments, and how much work there is. An op whose .run does nothing to its operands'
// data but launch kernels, copy and map says so with .launches. Then the same .run serves three users: eager code runs
// each launch at once, a plan lists them once and keeps the list, and emit prints the list. See launch_list.h.
#pragma once

#include "base/pool.h"
#include "kernels/extensions.h"
#include "tensor/map.h"

// ---- Kernels. tools/index_kernels.py writes a descriptor for each, from its header.

typedef enum {
    RUSH_POINTER_FIELD,
    RUSH_ALARM_FIELD,  // points to a flag, which the kernel sets at a value that the op refuses
    RUSH_INT64_FIELD,
    RUSH_INT_FIELD,
    RUSH_BOOL_FIELD,
    RUSH_DOUBLE_FIELD,
    RUSH_INTS_FIELD,
    RUSH_EPILOGUE_FIELD,
} rush_field_kind;

typedef struct {
    const char *name;  // as a designator, without the first dot
    rush_field_kind kind;
    size_t offset;
} rush_field;

enum { RUSH_MAX_ARGUMENT_BYTES = 1024 };

typedef struct {
    const char *name, *header, *argument_type;
    bool is_untyped;  // so the int64 build serves every dtype
    size_t argument_bytes;
    const rush_field *fields;  // the pointers and alarms come first
    int n_fields, n_addresses;
    rush_task *builds[RUSH_ISAS][RUSH_ELEMENT_TYPES];
} rush_kernel;

#include "kernel_index.h"

// ---- Launching

typedef struct {
    int64_t items;
    int64_t cost;    // of an item, in the pool's units. With 0 and no scratch, the kernel runs at once on this thread
    size_t scratch;  // in bytes, for each thread
    int64_t rounds;  // if any: the items are done that many times, numbered on, and each round waits for the last
} rush_work;

// Runs the build that computes for `dtype`. It does nothing while an error is pending.
void rush_launch(const rush_kernel *kernel, rush_dtype dtype, const void *arguments, rush_work work);

// Memory of the innermost scope that only kernels may touch, like a new tensor's. A table that the op itself fills, for
// a kernel to read, comes from rush_scratch.
void *rush_workspace(int64_t count, size_t size);

// False while launches are only listed, when there are no values yet. The op must then take a way that suits any.
bool rush_can_read_operands(void);

// What the launches are for: this machine, or the one that emitted code is built for.
int64_t rush_lanes(rush_dtype dtype);  // the elements in a vector
int64_t rush_panel(rush_dtype dtype);  // the columns in a tile of a product
int rush_launch_threads(void);
bool rush_may_use(unsigned extension);

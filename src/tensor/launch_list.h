// Listing launches in place of running them.
//
// The driver runs as it always does, but on relative addresses, which no memory backs:
//
//     [ 0x40 | operand + 1 | offset + 2^39 ]        operand -1 is the workspace
//       8 bits    16 bits       40 bits
//
// So its own arithmetic on pointers says where each field of a kernel's arguments points. A tensor that it makes gets a
// place in the workspace. Any real address is of a table or a number that it has filled, and the list keeps a copy.
#pragma once

#include "base/heap.h"
#include "tensor/launch.h"

// ---- Relative addresses

enum { RUSH_WORKSPACE = -1, RUSH_TWISTER = 0xfffe };  // the second is the state that random kernels draw from
#define RUSH_RELATIVE_REACH ((int64_t)1 << 39)
// With shorter pointers there is no room for one, and rush_list_launches refuses.
#define RUSH_HAS_RELATIVE_ADDRESSES (sizeof(void *) == 8)

static inline uint64_t rush_address_bits(const void *address) { return (uintptr_t)address; }
static inline void *rush_relative(int operand, int64_t offset) {
    return (void *)(uintptr_t)(((uint64_t)0x40 << 56 | (uint64_t)(operand + 1) << 40) + RUSH_RELATIVE_REACH + offset);
}
static inline bool rush_is_relative(const void *address) { return rush_address_bits(address) >> 56 == 0x40; }
static inline int rush_relative_operand(const void *address) {
    return (int)(rush_address_bits(address) >> 40 & 0xffff) - 1;
}
static inline int64_t rush_relative_offset(const void *address) {
    return (int64_t)(rush_address_bits(address) & (2 * RUSH_RELATIVE_REACH - 1)) - RUSH_RELATIVE_REACH;
}

static inline const void *rush_field_address(const char *arguments, const rush_field *field) {
    const void *address;
    memcpy(&address, arguments + field->offset, sizeof address);
    return address;
}

// ---- Lists

typedef struct rush_table {
    struct rush_table *next;
    size_t bytes;
    char data[];
} rush_table;

typedef struct {
    const void *data;
    rush_dtype dtype;
    rush_ints shape;
    const int64_t *strides;
} rush_map_side;

// Either a kernel's launch; or a pointwise op, or with none a copy, whose last side is its result.
typedef struct rush_listed_launch {
    struct rush_listed_launch *next;
    rush_dtype dtype;
    const rush_kernel *kernel;
    const char *arguments;
    rush_work work;
    const struct rush_op *op;
    int n_sides;
    rush_map_side *sides;
} rush_listed_launch;

typedef struct {
    rush_vector_shape vectors;
    int threads;
    unsigned extensions;
} rush_target;

typedef struct rush_launch_list {
    rush_target target;
    rush_listed_launch *first;
    rush_table *tables;
    int64_t workspace_bytes;
    bool has_maps, depends_on_isa;
    bool wanted_values;          // with which the driver might have found a faster way
    unsigned wanted_extensions;  // those that it asked about

    rush_heap *heap;  // the rest is for making it
    rush_listed_launch **end;
    struct rush_workspace_block *top;
} rush_launch_list;

// What `driver` launches. The list belongs to the heap; it is NULL after an error.
typedef void rush_driver(const void *context);
rush_launch_list *rush_list_launches(rush_heap *heap, rush_target target, rush_driver *driver, const void *context);

static inline rush_target rush_this_machine(void) {
    return (rush_target){
        .vectors = rush_isas[rush_isa_row].vectors, .threads = rush_num_threads(), .extensions = rush_isa_extensions};
}

// Runs a list that has no maps, given each operand's address. False if it stopped at an alarm.
bool rush_run_launches(const rush_launch_list *list, char *const *operands);

// ---- For the functions that drivers call, while there is a rush_listing()

void rush_list_launch(const rush_kernel *kernel, rush_dtype dtype, const void *arguments, rush_work work);
void rush_list_map(const struct rush_op *op, rush_dtype compute, rush_tensor *out, rush_tensor *const *in, int count);

// The constructs that loop along their tensors' first dimension. The block is one turn, so the length may be free.
#include "compile/rolling/rolling.h"
#include "export/program.h"

static rush_list first_elements(const char *name, rush_list xs) {
    rush_tensor **elements = rush_loop_length(name, xs) > 0 ? rush_new_items(xs.count) : NULL;
    for (int i = 0; elements && i < xs.count; i++) elements[i] = rush_select(xs.items[i], 0, 0);
    return rush_list_of(elements, xs.count);
}

// ---- scan. The option is how many of the arguments, the first ones, are the carry.

static rush_list carry_of(const rush_construct_call *c) {
    const int64_t count = c->options.items[0];
    const bool fits = RUSH_REQUIRE(count >= 0 && count <= c->in.count, "scan: a statement has too few arguments");
    return (rush_list){c->in.items, fits ? (int)count : 0};
}

static rush_list xs_of(const rush_construct_call *c) {
    const int carried = carry_of(c).count;
    return (rush_list){c->in.items + carried, c->in.count - carried};
}

static rush_list scan(const rush_construct_call *c) {
    return rush_rolled_scan("scan", c->bodies, carry_of(c), xs_of(c));
}
static rush_list first_turn_of_scan(const rush_construct_call *c) {
    return rush_joined(carry_of(c), first_elements("scan", xs_of(c)));
}
const rush_construct rush_scan_construct = {
    .name = "scan", .least_options = 1, .n_blocks = 1, .run = scan, .first_turn = first_turn_of_scan};

// ---- map

static rush_list map(const rush_construct_call *c) { return rush_rolled_scan("map", c->bodies, (rush_list){0}, c->in); }
static rush_list first_turn_of_map(const rush_construct_call *c) { return first_elements("map", c->in); }
const rush_construct rush_map_construct = {.name = "map", .n_blocks = 1, .run = map, .first_turn = first_turn_of_map};

// ---- associative_scan

static rush_list associative_scan(const rush_construct_call *c) { return rush_associative_scan_of(c->bodies, c->in); }
static rush_list first_turn_of_associative_scan(const rush_construct_call *c) {
    const rush_list elements = first_elements("associative_scan", c->in);
    return rush_joined(elements, elements);
}
const rush_construct rush_associative_scan_construct = {
    .name = "associative_scan", .n_blocks = 1, .run = associative_scan, .first_turn = first_turn_of_associative_scan};

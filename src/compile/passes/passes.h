// The passes that turn a trace's key into a plan. pipeline.c has their order, and each file opens with its pass's
// contract. docs/compiler.md has the words.
#pragma once

#include "compile/plan.h"

// Never called while an error is pending. `scratch` lasts until the plan is made.
typedef void rush_pass_function(rush_plan *plan, rush_heap *scratch);

// How far a plan has come. Each form has all that the ones before it have.
typedef enum {
    RUSH_HAS_NODES,
    RUSH_HAS_STAGES,
    RUSH_HAS_GROUPS,  // from here on a stage's accesses say what it touches, and its nodes only where those came from
    RUSH_HAS_ARENA,
} rush_plan_form;

typedef struct {
    const char *name;
    rush_pass_function *run;
    rush_plan_form leaves;
    bool required;  // else a plan gives the same results without it
    bool is_only_to_run;
    rush_pass_function *instead;  // when it is off, if the later passes need something in its place
} rush_pass;

rush_pass_function rush_decode;
rush_pass_function rush_choose_layouts;
rush_pass_function rush_lower_nodes, rush_keep_nodes;
rush_pass_function rush_eliminate_common_subexpressions;
rush_pass_function rush_share_heads;
rush_pass_function rush_eliminate_dead_nodes;
rush_pass_function rush_elide_copies;
rush_pass_function rush_form_nests;
rush_pass_function rush_fuse, rush_give_each_node_a_stage;
rush_pass_function rush_build_groups;
rush_pass_function rush_join_updates;
rush_pass_function rush_parallelize;
rush_pass_function rush_find_early_stages;
rush_pass_function rush_place_temporaries;
rush_pass_function rush_keep_launches;

// ---- choose_layouts.c

// Whether it is a 1x1 convolution that is large enough to run as a product.
bool rush_mixes_only_channels(const rush_ir_node *node);

// ---- dce.c, for walks from the last node to the first. `needed` has the buffers that something later reads.

bool rush_is_needed(const rush_ir_node *node, const bool *needed);
void rush_need_inputs(const rush_ir_node *node, bool *needed);

// ---- verify.c

// Zero it to start. It remembers the first plan that it sees, which later ones must agree with.
typedef struct {
    bool *may_be_unwritten;  // for each buffer
    const char *pass;        // to blame
} rush_verifier;

// Fails, naming the pass and the broken rule, unless the plan is well formed.
bool rush_verify_plan(rush_verifier *v, const rush_plan *plan, rush_plan_form form, rush_heap *scratch);

// ---- print.c

void rush_print_plan(rush_buffer *text, const rush_plan *plan, rush_plan_form form);

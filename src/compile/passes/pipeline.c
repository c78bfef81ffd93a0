// Making a plan: the order of the passes, and the variables that print them or turn them off.
#include <stdio.h>
#include <stdlib.h>

#include "compile/passes/passes.h"

static const rush_pass passes[] = {
    {.name = "decode", .run = rush_decode, .leaves = RUSH_HAS_NODES, .required = true},
    {.name = "choose_layouts", .run = rush_choose_layouts, .leaves = RUSH_HAS_NODES},
    {.name = "lower", .run = rush_lower_nodes, .leaves = RUSH_HAS_NODES, .instead = rush_keep_nodes},
    {.name = "cse", .run = rush_eliminate_common_subexpressions, .leaves = RUSH_HAS_NODES},
    {.name = "share_heads", .run = rush_share_heads, .leaves = RUSH_HAS_NODES},
    {.name = "dce", .run = rush_eliminate_dead_nodes, .leaves = RUSH_HAS_NODES},
    {.name = "elide_copies", .run = rush_elide_copies, .leaves = RUSH_HAS_NODES},
    {.name = "form_nests", .run = rush_form_nests, .leaves = RUSH_HAS_NODES, .is_only_to_run = true},
    {.name = "fuse", .run = rush_fuse, .leaves = RUSH_HAS_STAGES, .instead = rush_give_each_node_a_stage},
    {.name = "build_groups", .run = rush_build_groups, .leaves = RUSH_HAS_GROUPS, .required = true},
    {.name = "join_updates", .run = rush_join_updates, .leaves = RUSH_HAS_GROUPS},
    {.name = "parallelize", .run = rush_parallelize, .leaves = RUSH_HAS_GROUPS},
    {.name = "speculate", .run = rush_find_early_stages, .leaves = RUSH_HAS_GROUPS},
    {.name = "arena", .run = rush_place_temporaries, .leaves = RUSH_HAS_ARENA, .required = true},
    {.name = "keep_launches", .run = rush_keep_launches, .leaves = RUSH_HAS_ARENA},
};

#ifdef RUSH_CHECKED
enum { VERIFIES = true };
#else
enum { VERIFIES = false };
#endif

// ---- Choosing passes by name

typedef uint32_t pass_set;
_Static_assert(RUSH_LENGTH(passes) < 32, "a bit for each pass");

static bool spells(const char *word, size_t length, const char *name) {
    return strlen(name) == length && !memcmp(word, name, length);
}

static void refuse_word(const char *variable, const char *word, size_t length, pass_set allowed) {
    rush_buffer names = {0};
    for (int i = 0; i < RUSH_LENGTH(passes); i++) {
        if (allowed >> i & 1) rush_buffer_printf(&names, "%s, ", passes[i].name);
    }
    rush_fail(RUSH_VALUE_ERROR, "%s can't name '%.*s'; it takes %.*sor all", variable, (int)length, word,
              (int)names.size, names.data ? names.data : "");
    rush_buffer_free(&names);
}

// The variable is a list of names with commas between them.
static pass_set read_pass_set(const char *variable, pass_set allowed) {
    pass_set set = 0;
    for (const char *word = getenv(variable); word && *(word += strspn(word, ", "));) {
        const size_t length = strcspn(word, ", ");
        pass_set named = spells(word, length, "all") ? allowed : 0;
        for (int i = 0; i < RUSH_LENGTH(passes); i++) {
            if (spells(word, length, passes[i].name)) named = allowed & 1u << i;
        }
        if (!named) refuse_word(variable, word, length, allowed);
        set |= named;
        word += length;
    }
    return set;
}

static pass_set optional_passes(void) {
    pass_set set = 0;
    for (int i = 0; i < RUSH_LENGTH(passes); i++) set |= (pass_set)!passes[i].required << i;
    return set;
}

// ---- Running them

static void dump(const rush_plan *plan, const rush_pass *pass) {
    rush_buffer text = {0};
    rush_buffer_printf(&text, "after %s\n", pass->name);
    rush_print_plan(&text, plan, pass->leaves);
    if (!rush_pending()) fwrite(text.data, 1, text.size, stderr);
    rush_buffer_free(&text);
}

static void run_passes(rush_plan *plan, rush_plan_purpose purpose) {
    const pass_set skipped = read_pass_set("RUSHLIGHT_SKIP_PASSES", optional_passes());
    const pass_set dumped = read_pass_set("RUSHLIGHT_DUMP_PASSES", (1u << RUSH_LENGTH(passes)) - 1);
    rush_heap scratch = {0};
    rush_verifier verifier = {0};
    for (int i = 0; i < RUSH_LENGTH(passes) && !rush_pending(); i++) {
        const rush_pass *pass = &passes[i];
        if (pass->is_only_to_run && purpose != RUSH_PLAN_TO_RUN) continue;
        rush_pass_function *run = skipped >> i & 1 ? pass->instead : pass->run;
        if (run) run(plan, &scratch);
        if (dumped >> i & 1 && !rush_pending()) dump(plan, pass);
        verifier.pass = pass->name;
        if (VERIFIES && !rush_pending()) rush_verify_plan(&verifier, plan, pass->leaves, &scratch);
    }
    rush_free_heap(&scratch);
}

rush_plan *rush_make_plan(rush_ints key, int calls, rush_plan_purpose purpose) {
    rush_heap heap = {0};
    rush_plan *plan = RUSH_TAKE(&heap, 1, rush_plan);
    if (!plan) return NULL;
    plan->refs = 1;
    plan->heap = heap;
    plan->n_calls = calls;
    plan->timing.policy = RUSH_OVERLAP_NEVER;
    int64_t *words = RUSH_TAKE(&plan->heap, key.count, int64_t);
    if (words) {
        plan->key = (rush_ints){memcpy(words, key.items, key.count * sizeof *words), key.count};
        run_passes(plan, purpose);
    }
    if (!rush_pending()) return plan;
    rush_drop_plan(plan);
    return NULL;
}

// One table of op calls. test_gradients.c checks their derivatives, and that no op is missing from it;
// test_faults.c fails each of their allocations in turn.
#pragma once

#include "check.h"

enum { CASE_INPUTS = 3 };

typedef struct {
    const char *text;
    // Such as "2x3 +3 .": an input for each word. "." is 0-d. Values are in (-0.9, 0.9), or (0.1, 0.9) after "+".
    const char *inputs;
    rush_tensor *(*call)(rush_tensor *a, rush_tensor *b, rush_tensor *c);
    bool differentiable;
} op_case;

extern op_case op_cases[];  // ends with a NULL text
// Likewise, for calls that vmap, replays and emitted code can't take.
extern const op_case sparse_cases[];
// Goes through op_cases and then sparse_cases.
const op_case *next_of_all_cases(const op_case *c);

// Another system may have no LAPACK, and Wine 8 has no complex functions, which RUSHLIGHT_TEST_UNDER_WINE stands for.
// This takes the cases that need those out of op_cases, and says how many.
int drop_cases_that_cannot_run(void);
extern bool has_every_case;

// Returns how many there are. They are leaves that require grad.
int make_inputs(const op_case *c, rush_dtype dtype, rush_tensor **inputs);
// Every call of a case draws the same random numbers.
rush_tensor *run_case(const op_case *c, rush_tensor *const *inputs);
// A Program whose first input is a parameter. NULL after an error, as for a case that reads values.
rush_program *export_case(const op_case *c, rush_tensor *const *inputs);

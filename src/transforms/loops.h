// Loops along the first dimension of some tensors. They make only op calls, so every transform goes through them.
// `name` is for errors. The results belong to the innermost scope.
#pragma once

#include "transforms/transforms.h"

// The size that the tensors' first dimensions share, which must not be 0. -1 after an error.
int64_t rush_loop_length(const char *name, rush_list xs);
// f takes the carry and then an element of each of `xs`, and returns the next carry and then its outputs, which may be
// NULL. The results are the last carry, and then each output's stack.
rush_list rush_scan_of(const char *name, const rush_callable *f, rush_list carry, rush_list xs);
// Checks that a later stretch of a scan's turns has given outputs like those of the first.
bool rush_require_like_turns(const char *name, rush_list first, rush_list later, int n_carry);
// f takes two elements of each of `xs`, all the earlier ones first, and must be associative. Element i of the results
// combines elements 0 to i. f runs under vmap, at most twice for each halving of the length.
rush_list rush_associative_scan_of(const rush_callable *f, rush_list xs);

// A copy-on-write mapping that nothing done to its file can change.
//
// A plain one shows later writes to the file, and faults once the file is cut, even in pages that were copied. Here the
// system holds back whoever opens the file to write, in any process, until the pages have become ordinary memory at the
// same addresses.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct rush_file_guard rush_file_guard;

// Maps all of a file that is open for reading only. NULL if it can't be guarded: the system is not Linux, the file is
// another user's or is open for writing, or many are guarded already. The guard outlives the descriptor.
rush_file_guard *rush_map_guarded(int descriptor, char **start, size_t *bytes);
void rush_unmap_guarded(rush_file_guard *guard);

// Makes a range ordinary memory now. Do so before writing it: a write might be lost if it met the guard's own copying.
void rush_detach_guarded(rush_file_guard *guard, const char *start, size_t bytes);
// Nothing will use this range again, so it need not be kept or copied.
void rush_abandon_guarded(rush_file_guard *guard, const char *start, size_t bytes);

// Whether the descriptor is a guard's, and so none of the program's.
bool rush_is_guard_descriptor(int descriptor);

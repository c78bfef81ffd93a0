// What the binding's other files use of watching, and of the guards.
#pragma once

#include "python/binding.h"
#include "transforms/transforms.h"

// ---- Watching (watching.c)

typedef struct py_watch {
    PyObject *runs;  // the address of each code object -> (code, globals, lines)
    // A set of those given to getattr and its kin, and the addresses of the objects given to id. None in it says that a
    // while_loop's functions were not found to be steady.
    PyObject *names;
    struct py_watch *outer;
    // Only of a whole compiled call; see _call_last.
    PyObject *frame;       // that makes it; borrowed
    PyObject *last_calls;  // a list of (function, argument)
    bool has_gone_on;      // after one of those, whose effects therefore can't be put off, though nothing has seen them
} py_watch;

// Whether a replay of the call being recorded reads the options of an optimizer's group again, or -1 with an exception
// set. It doesn't if the call can get at them, and so might step with others than it leaves. They are then guarded.
int py_rereads_options(PyObject *group);

bool py_is_watching(void);  // this thread
bool py_can_watch(void);
// `w` starts as zeros. The caller gets a reference to `runs` and to `names`, which are both NULL unless the whole call
// was seen.
PyObject *py_call_watched(py_watch *w, PyObject *function, PyObject *arguments);
// Returns the earlier setting.
bool py_pause_watching(bool pauses);
// For every call that is being watched. False with an exception set.
bool py_note_name(PyObject *name);

// ---- A loop's function (witness.c)

// All zero, it watches nothing.
typedef struct {
    rush_witness found;
    PyObject *judge;  // see compiler/_steady.py
} py_witness;

rush_witness *py_begin_witness(py_witness *w);
// With `is_needed_for_replay`, a call around the loop can't be replayed unless the function was steady.
void py_end_witness(py_witness *w, bool is_needed_for_replay);
// As py_call_back.
PyObject *py_call_witnessed(py_witness *w, PyObject *function, PyObject *arguments);

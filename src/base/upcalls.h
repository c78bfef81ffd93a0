// Every way in which a layer calls one above it. Each table is a constant that its own layer defines, so a build that
// is optimised as a whole makes direct calls. tools/check_layers.py refuses any other call that points up.
#pragma once

#include "base/base.h"

struct rush_call;
struct rush_storage;

extern const struct rush_tensor_upcalls {
    void (*end_thread)(void);  // releases what its scopes still own
} rush_tensor_upcalls;

extern const struct rush_autograd_upcalls {
    void (*dispatch)(struct rush_call *c);       // at level 0
    void (*change_layout)(struct rush_call *c);  // the in-place form of a view op
    void (*forget)(rush_tensor *t);              // its history, hooks and tangent, as it is destroyed
} rush_autograd_upcalls;

extern const struct rush_transform_upcalls {
    void (*dispatch)(struct rush_call *c);  // while there are levels, or wrappers among its tensors
    rush_list (*vmap)(rush_function *f, void *context, rush_list inputs, rush_vmap_options options);
} rush_transform_upcalls;

extern const struct rush_sparse_upcalls {
    void (*dispatch)(struct rush_call *c);  // a call with a sparse tensor
} rush_sparse_upcalls;

extern const struct rush_compile_upcalls {
    // Appends the call to the thread's trace, or fails; false means that it must run now instead. `marks` are those of
    // its operands' storages.
    bool (*defer)(const struct rush_call *c, uint32_t marks);
    bool (*flush)(const char *reason);              // this thread's trace; NULL means that the compiled code has ended
    void (*flush_holders)(struct rush_storage *s);  // the traces of any thread that hold it
    void (*flush_all)(void);                        // before a change to a setting that pending work depends on
    void (*end_thread)(void);                       // gives up its trace
    bool (*forbids_breaks)(void);                   // whether the innermost compiled region, or a recording, does

    // These are for a sealed thread.
    bool (*give_up)(const char *reason);               // see rush_give_up_recording
    void (*note_gradient)(rush_tensor *t, bool adds);  // t's gradient is about to be set, or added to
    rush_tensor *(*select)(rush_tensor *t, int dim, rush_tensor *index);  // see rush_select_unread
} rush_compile_upcalls;

// For a thread that has a capture.
extern const struct rush_export_upcalls {
    rush_list (*capture)(const struct rush_call *c);
    bool (*allow_read)(const rush_tensor *t);  // fails if t's values come from the Program's inputs
} rush_export_upcalls;

// Capture: while a thread has one, each outermost call is appended to a Program, and then run as that statement.
//
// The model runs on real copies of its inputs and state, so sizes that depend on values need nothing special. It is
// kept from reading those values, and from reading a size that may vary except as a number that is itself a value.
// A tensor that the capture has not seen made is a constant.
#pragma once

#include "call/interceptor.h"
#include "call/picks.h"
#include "export/program.h"

// What a value's sizes depend on or, for a number, what it does.
typedef enum { RUSH_FIXED, RUSH_BY_SIZES, RUSH_BY_DATA } rush_dependence;

typedef struct {
    rush_dependence dependence;
    int block;  // the serial number of the block in which it can be used
    bool is_outside_constant, is_made_constant;
    const rush_tensor *original;  // that it stands in for
} rush_value_facts;

typedef struct {
    rush_statement **end;
    rush_statement *named;  // that it is the block of, if that is a named one
    int serial;
    bool is_mode_block;
    bool is_bare;  // a mode set without a block: it lasts until another is, or until the block around it ends
    bool setting;
} rush_open_block;

typedef struct rush_capture {
    rush_frame frame;
    rush_buffer values, facts, held;
    struct rush_seen *seen;  // tensors and storages, by address
    size_t n_seen, seen_capacity;
    int depth, serials, custom_depth;
    rush_open_block blocks[RUSH_MOST_NESTING + 1];
    bool below_autograd;        // it records primitives, as the backend gets them
    rush_interceptor recorder;  // likewise
    rush_picks picks;           // likewise
    bool has_free_sizes, takes_symbols;
    const char *origin, *location;  // for the next statements. With no location, each finds the user's line
    rush_tensor *refused_write;     // the constant that the model last tried to write to
    // After a rule of a custom function has failed: takes the host's error, and says what it was. False if that error
    // must not be swallowed.
    bool (*forgive)(rush_short_text *why);
    uint32_t era, outer_era;
} rush_capture;

// ---- Starting and ending (capture.c)

// The caller adds the Program's placeholders, and names each with rush_trace_placeholder.
bool rush_begin_capture(rush_capture *c, rush_program *p);
void rush_trace_placeholder(rush_capture *c, const rush_placeholder *placeholder, rush_tensor *stand_in);
// The model may also reach a parameter or buffer where no stand-in was put, as through a plain object. It is then taken
// for its placeholder, and another tensor over its memory for a view of the placeholder.
void rush_trace_original(rush_capture *c, const rush_placeholder *placeholder, rush_tensor *original);
// A copy for the model to run on, made once the capture has begun. Unless it is `dense`, it has t's very strides.
rush_tensor *rush_stand_in_for(rush_tensor *t, bool dense);
// From here on the capture records primitives, beneath autograd.
void rush_record_primitives(rush_capture *c);
// Whatever has happened, one of these must follow a beginning. The first also finishes the Program, with these outputs.
bool rush_end_capture(rush_capture *c, rush_list outputs);
void rush_stop_capture(rush_capture *c);

// ---- Calls

// Runs a construct, and records it if there is a capture.
rush_list rush_perform(const rush_construct *construct, rush_construct_call call);
// These need one.
rush_list rush_capture_program(rush_program *p, rush_list tensors);  // one for each placeholder
rush_list rush_capture_custom(const rush_custom *function, rush_list inputs, void *data);

void rush_capture_mode_block(const rush_construct *mode, bool setting);
void rush_capture_end_of_mode_block(void);
// Grad mode was set without a block: 0 or 1, or -1 to undo that. Returns the same for the setting before.
int rush_capture_bare_mode(int setting);
// The statements between these two become the block of a named one. The second follows even after an error.
bool rush_begin_named(rush_list arguments);
void rush_end_named(rush_list results, const char *text);

// ---- Questions

rush_dependence rush_dependence_of(const rush_tensor *t);  // RUSH_FIXED without a capture
// Whether t's values come from the Program's inputs; and the error for reading them if so.
bool rush_is_traced(const rush_tensor *t);
bool rush_refuse_traced_read(void);
// A number as an attribute of the next call: the symbol for it, if it is a value; else false.
bool rush_symbol_of(const rush_tensor *number, int64_t *symbol);
// Fails if the number depends on data. Else records that it must be true, and what that means.
bool rush_capture_guard(rush_tensor *truth, const char *meaning);

// ---- For capture_blocks.c

int rush_find_value(const rush_capture *c, const rush_tensor *t);  // or -1
rush_value_facts *rush_facts_of(const rush_capture *c, int value);
rush_argument *rush_capture_arguments(rush_capture *c, rush_list tensors);
// Makes the tensors these values, in the innermost block. One that already is another value is replaced by a view of
// it.
rush_list rush_define_values(rush_capture *c, int first, rush_list tensors, rush_dependence dependence);
rush_statement *rush_new_statement(rush_capture *c, const rush_construct *construct, const rush_construct_call *call);
bool rush_open_block_in(rush_capture *c, rush_block *b, bool is_mode_block);
void rush_append_statement(rush_capture *c, rush_statement *s);
// Appends the statement, runs it unless its `results` are given, and defines those.
rush_list rush_complete_statement(rush_capture *c, rush_statement *s, const rush_list *results);
rush_list rush_perform_with_blocks(rush_capture *c, const rush_construct *construct, const rush_construct_call *call);
// Gives the Program's newest values their places.
bool rush_grow_frame(rush_capture *c);

// What a static function may do that its recording would not show: see replay.h.
#include "compile/replay/replay.h"

// ---- Memory from outside

static bool is_unchanged(const rush_outside_read *read) { return !memcmp(read->start, read->values, read->bytes); }

static rush_outside_read *reads_of(const rush_recording *r, int *count) {
    *count = (int)(r->outside_reads.size / sizeof(rush_outside_read));
    return (rush_outside_read *)r->outside_reads.data;
}

void rush_note_outside_read(const rush_tensor *t, bool is_copied) {
    rush_recording *r = rush_current_recording();
    if (r->guarded) return;  // its guards have every array that it can reach
    rush_outside_read read = {.storage = t->storage,
                              .start = rush_address(t),
                              .bytes = rush_span(rush_shape_of(t), t->strides) * rush_element_size(t),
                              .is_copied = is_copied};
    int count;
    for (const rush_outside_read *seen = reads_of(r, &count); !is_copied && count--; seen++) {
        if (!seen->is_copied && seen->start == read.start && seen->bytes >= read.bytes) return;
    }
    read.values = read.bytes ? rush_alloc(read.bytes) : NULL;
    if (!read.values) return;
    rush_outside_read *note = rush_buffer_extend(&r->outside_reads, sizeof *note);
    if (!note) {
        rush_free(read.values, read.bytes);
        return;
    }
    memcpy(read.values, read.start, read.bytes);
    rush_ref(&read.storage->refs);
    *note = read;
}

// With `keeps_copied`, those stay that each replay must check.
static void forget_reads(rush_recording *r, bool keeps_copied) {
    int count, kept = 0;
    rush_outside_read *reads = reads_of(r, &count);
    for (int i = 0; i < count; i++) {
        if (keeps_copied && reads[i].is_copied) {
            reads[kept++] = reads[i];
            continue;
        }
        rush_free(reads[i].values, reads[i].bytes);
        rush_release_storage(reads[i].storage);
    }
    r->outside_reads.size = kept * sizeof *reads;
}

bool rush_copied_memory_is_unchanged(const rush_recording *r) {
    int count;
    for (const rush_outside_read *read = reads_of(r, &count); count--; read++) {
        if (!is_unchanged(read)) return false;
    }
    return true;
}

// ---- Indexing with a 0-d tensor

static bool is_picked(const rush_recording *r, const rush_tensor *t) {
    rush_storage **picked = (rush_storage **)r->picked.data;
    for (size_t i = 0; t && i < r->picked.size / sizeof *picked; i++) {
        if (picked[i] == t->storage) return true;
    }
    return false;
}

static void note_picked(rush_recording *r, const rush_tensor *t) {
    rush_storage **note = !t || is_picked(r, t) ? NULL : rush_buffer_extend(&r->picked, sizeof *note);
    if (!note) return;
    rush_ref(&t->storage->refs);
    *note = t->storage;
}

static void forget_picked(rush_recording *r) {
    rush_storage **picked = (rush_storage **)r->picked.data;
    for (size_t i = 0; i < r->picked.size / sizeof *picked; i++) rush_release_storage(picked[i]);
    rush_buffer_free(&r->picked);
    rush_free_picks(&r->copies);
}

rush_tensor *rush_select_while_sealed(rush_tensor *t, int dim, rush_tensor *index) {
    rush_recording *r = rush_current_recording();
    if (r->gathers) return rush_pick_copy(&r->copies, t, dim, index);
    note_picked(r, t);
    r->has_read_index = true;
    rush_set_key(RUSH_KEY_SEAL, false);
    const int64_t position = rush_item_int(index);
    rush_set_key(RUSH_KEY_SEAL, true);
    return rush_select(t, dim, position);
}

void rush_note_picked_writes(rush_recording *r, const rush_call *c) {
    bool writes = is_picked(r, c->dest);
    for (int i = 0; i < c->n_in; i++) writes |= c->op->writes & rush_input_bit(i) && is_picked(r, c->in[i]);
    r->needs_views |= writes;
    rush_check_picks(&r->copies, c);
}

// ---- The end of the call

void rush_review_hazards(rush_recording *r, rush_list outputs, bool has_flushed) {
    for (int i = 0; i < outputs.count; i++) r->needs_views |= is_picked(r, outputs.items[i]);
    for (int i = 0; r->guarded && i < outputs.count && !r->guarded->obstacle.text[0]; i++) {
        const rush_tensor *t = outputs.items[i];
        if (t && t->storage->exposed && t->storage->birth == rush_thread.era)
            r->guarded->obstacle = (rush_short_text){"it returns a new tensor over an array's memory"};
    }
    rush_check_last_picks(&r->copies, outputs);
    forget_picked(r);
    int count;
    for (const rush_outside_read *read = reads_of(r, &count); !has_flushed && count--; read++)
        (void)RUSH_CHECK(
            read->is_copied || is_unchanged(read), RUSH_UNREPEATABLE,
            "a static function changes memory from outside after an op has read it; a replay would not, so change it between calls");
    forget_reads(r, true);
}

void rush_free_hazards(rush_recording *r) {
    forget_reads(r, false);
    rush_buffer_free(&r->outside_reads);
    forget_picked(r);
}

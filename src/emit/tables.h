// Two containers that keep each thing once. Zero one to start.
#pragma once

#include "base/base.h"

// The items of a rush_buffer.
#define RUSH_ITEMS(buffer, type) ((type *)(buffer).data)
#define RUSH_COUNT(buffer, type) ((int)((buffer).size / sizeof(type)))

// ---- Strings of bytes, numbered in the order in which they first came

typedef struct {
    rush_buffer bytes;  // each starts at a multiple of 8, and zeros fill the gaps
    rush_buffer entries, slots;
} rush_interner;

typedef struct {
    size_t start, size;
    uint64_t hash;
} rush_interned;

// The string's number, which equals the count of earlier ones if it is new. -1 after an error.
int rush_intern(rush_interner *set, const void *data, size_t size);
static inline int rush_count_interned(const rush_interner *set) { return RUSH_COUNT(set->entries, rush_interned); }
static inline rush_interned rush_entry(const rush_interner *set, int i) {
    return RUSH_ITEMS(set->entries, rush_interned)[i];
}
static inline const char *rush_interned_at(const rush_interner *set, int i) {
    return set->bytes.data + rush_entry(set, i).start;
}
void rush_free_interner(rush_interner *set);

// ---- A table of integers, in which fields that are equal in every row share a column

typedef struct {
    rush_buffer column_of;  // int, for each field
    rush_buffer parents;    // int, for each column: the one that it was part of, in the rows before it split off
    rush_buffer cells;      // int64_t: row after row, each with the columns that there were by then
    rush_buffer row_ends;   // size_t, in cells
} rush_columns;

// Every row must have as many fields.
void rush_add_row(rush_columns *table, const int64_t *fields, int count);
static inline int rush_count_rows(const rush_columns *table) { return RUSH_COUNT(table->row_ends, size_t); }
static inline int rush_count_columns(const rush_columns *table) { return RUSH_COUNT(table->parents, int); }
static inline int rush_column_of(const rush_columns *table, int field) {
    return RUSH_ITEMS(table->column_of, int)[field];
}
int64_t rush_cell_at(const rush_columns *table, int row, int column);
bool rush_column_varies(const rush_columns *table, int column);
void rush_free_columns(rush_columns *table);

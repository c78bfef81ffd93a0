#include "emit/tables.h"

// ---- Strings, in an open hash table whose slots hold a number plus one

static uint64_t hash_of(const char *data, size_t size) {
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        if (size - at >= 8) memcpy(&word, data + at, 8);
        else memcpy(&word, data + at, size - at);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 32;
    }
    return hash;
}

// The slot that has the string, or the empty one where it belongs.
static int *find_slot(const rush_interner *set, const char *data, size_t size, uint64_t hash) {
    const size_t mask = RUSH_COUNT(set->slots, int) - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        int *slot = &RUSH_ITEMS(set->slots, int)[at];
        if (!*slot) return slot;
        const rush_interned entry = rush_entry(set, *slot - 1);
        if (entry.hash == hash && entry.size == size && (!size || !memcmp(set->bytes.data + entry.start, data, size)))
            return slot;
    }
}

static bool grow(rush_interner *set) {
    if (!rush_buffer_extend(&set->slots, set->slots.size ? set->slots.size : 16 * sizeof(int))) return false;
    memset(set->slots.data, 0, set->slots.size);
    for (int i = 0; i < rush_count_interned(set); i++)
        *find_slot(set, rush_interned_at(set, i), rush_entry(set, i).size, rush_entry(set, i).hash) = i + 1;
    return true;
}

int rush_intern(rush_interner *set, const void *data, size_t size) {
    const int count = rush_count_interned(set);
    if (rush_pending() || (2 * count >= RUSH_COUNT(set->slots, int) && !grow(set))) return -1;
    const rush_interned entry = {.start = set->bytes.size, .size = size, .hash = hash_of(data, size)};
    int *slot = find_slot(set, data, size, entry.hash);
    if (*slot) return *slot - 1;
    const size_t room = (size_t)rush_round_up(size + !size, 8);
    char *copy = rush_buffer_extend(&set->bytes, room);
    if (!copy) return -1;
    memset(copy + size, 0, room - size);
    if (size) memcpy(copy, data, size);
    rush_buffer_append(&set->entries, &entry, sizeof entry);
    if (rush_pending()) return -1;
    *slot = count + 1;
    return count;
}

void rush_free_interner(rush_interner *set) {
    rush_buffer_free(&set->bytes);
    rush_buffer_free(&set->entries);
    rush_buffer_free(&set->slots);
}

// ---- Columns. All fields start in one. Where a row gives a column's fields different values, the column splits.

void rush_add_row(rush_columns *table, const int64_t *fields, int count) {
    if (count && !rush_count_rows(table)) {
        int *column_of = rush_buffer_extend(&table->column_of, count * sizeof(int));
        if (column_of) memset(column_of, 0, count * sizeof(int));
        rush_buffer_append(&table->parents, &(int){0}, sizeof(int));
    }
    const int before = rush_count_columns(table);
    const size_t start = table->cells.size / sizeof(int64_t);
    if (rush_pending() || (before && !rush_buffer_extend(&table->cells, before * sizeof(int64_t)))) return;
    int *column_of = RUSH_ITEMS(table->column_of, int);
    for (int i = count - 1; i >= 0; i--) RUSH_ITEMS(table->cells, int64_t)[start + column_of[i]] = fields[i];

    rush_interner splits = {0};
    for (int i = 0; i < count && !rush_pending(); i++) {
        if (RUSH_ITEMS(table->cells, int64_t)[start + column_of[i]] == fields[i]) continue;
        const int column = before + rush_intern(&splits, (int64_t[]){column_of[i], fields[i]}, 2 * sizeof(int64_t));
        if (column == rush_count_columns(table)) {
            rush_buffer_append(&table->parents, &column_of[i], sizeof(int));
            rush_buffer_append(&table->cells, &fields[i], sizeof(int64_t));
        }
        column_of[i] = column;
    }
    rush_free_interner(&splits);
    rush_buffer_append(&table->row_ends, &(size_t){table->cells.size / sizeof(int64_t)}, sizeof(size_t));
}

int64_t rush_cell_at(const rush_columns *table, int row, int column) {
    const size_t *ends = RUSH_ITEMS(table->row_ends, size_t);
    const size_t start = row ? ends[row - 1] : 0;
    while (start + column >= ends[row]) column = RUSH_ITEMS(table->parents, int)[column];
    return RUSH_ITEMS(table->cells, int64_t)[start + column];
}

bool rush_column_varies(const rush_columns *table, int column) {
    const int64_t first = rush_cell_at(table, 0, column);
    for (int row = rush_count_rows(table) - 1; row > 0; row--) {
        if (rush_cell_at(table, row, column) != first) return true;
    }
    return false;
}

void rush_free_columns(rush_columns *table) {
    rush_buffer_free(&table->column_of);
    rush_buffer_free(&table->parents);
    rush_buffer_free(&table->cells);
    rush_buffer_free(&table->row_ends);
}

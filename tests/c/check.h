// The test harness. A file lists its tests with TEST; check.c runs each in a scope of its own, and fails it if it
// leaves an error pending or a block of memory alive. Arguments on the command line pick tests by a part of
// their names, or of their files' names.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "autograd/autograd.h"
#include "base/platform/files.h"
#include "base/platform/threads.h"

void register_test(const char *file, const char *name, void (*test)(void), bool on_each_isa);

#define TEST_(name, on_each_isa)                                     \
    static void name(void);                                          \
    __attribute__((constructor)) static void register_##name(void) { \
        register_test(__FILE__, #name, name, on_each_isa);           \
    }                                                                \
    static void name(void)
#define TEST(name) TEST_(name, false)
#define TEST_ON_EACH_ISA(name) TEST_(name, true)

// For a test that this system can't run: `if (!REQUIRES(...)) return;` counts it as skipped.
bool is_met(bool condition, const char *what);
#define REQUIRES(condition) is_met(condition, #condition)
bool has_threads(void);
// Runs each of `count` threads on its own item of `items`, or all on the same if `item_size` is 0, and awaits them.
void run_on_threads(int count, rush_thread_function *run, void *items, size_t item_size);
// A file name that no other test program has, until the next call.
const char *own_file_name(const char *suffix);

__attribute__((format(printf, 3, 4))) bool fail(const char *file, int line, const char *format, ...);
#define CHECK_THAT(condition, ...) ((condition) ? true : fail(__FILE__, __LINE__, __VA_ARGS__))
#define CHECK(condition) CHECK_THAT(condition, "%s", #condition)
#define CHECK_TEXT(actual, expected) CHECK_THAT(strcmp(actual, expected) == 0, "got\n%s\nnot\n%s", actual, expected)

// Takes the pending error, which must be of this kind and contain `fragment`.
bool check_error(const char *file, int line, rush_error_kind kind, const char *fragment);
#define CHECK_ERROR(statement, kind, fragment) ((void)(statement), check_error(__FILE__, __LINE__, kind, fragment))

// The largest difference, over the larger of 1 and the expected magnitude. Infinite if shapes or NaNs differ.
double difference(rush_tensor *actual, rush_tensor *expected);
bool check_close(const char *file, int line, rush_tensor *actual, rush_tensor *expected, double tolerance);
#define CHECK_CLOSE(actual, expected, tolerance) check_close(__FILE__, __LINE__, actual, expected, tolerance)
#define CHECK_EQUAL(actual, expected) CHECK_CLOSE(actual, expected, 0)

#define VECTOR_OF(type, dtype, ...) \
    rush_from_data((type[]){__VA_ARGS__}, RUSH_INTS(RUSH_LENGTH(((type[]){__VA_ARGS__}))), dtype)
#define DOUBLES(...) VECTOR_OF(double, RUSH_FLOAT64, __VA_ARGS__)
#define LONGS(...) VECTOR_OF(int64_t, RUSH_INT64, __VA_ARGS__)

static inline rush_tensor *random_normal(rush_ints shape, rush_dtype dtype) {
    return rush_randn_with(shape, NULL, dtype);
}
// The elements in row-major order, in memory that belongs to the scope.
static inline const double *doubles_of(rush_tensor *t) { return rush_packed_data(t, RUSH_FLOAT64); }

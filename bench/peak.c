// peak THREADS SECONDS: prints the float32 multiply-adds a second that so many threads reach on registers alone.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif
enum { TURNS = 100000 };
typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

static double seconds;
static volatile float factor = 0.5f;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

typedef struct {
    pthread_t thread;
    double rate;
    float total;  // so that the sums are needed
} worker;

// There are enough independent chains to hide the latency of each.
static void *work(void *argument) {
    worker *w = argument;
    const vector a = factor - (vector){0};
    vector sums[CHAINS];
    for (int i = 0; i < CHAINS; i++) sums[i] = a * (float)i;
    double start = now(), rounds = 0, elapsed;
    do {
        for (int turn = 0; turn < TURNS; turn++) {
#pragma GCC unroll 24
            for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * a + a;
        }
        rounds++;
    } while ((elapsed = now() - start) < seconds);
    for (int i = 0; i < CHAINS; i++) {
        for (int lane = 0; lane < LANES; lane++) w->total += sums[i][lane];
    }
    w->rate = rounds * TURNS * CHAINS * LANES / elapsed;
    return NULL;
}

int main(int count, char **arguments) {
    int threads = count == 3 ? atoi(arguments[1]) : 0;
    worker *workers = threads > 0 ? calloc(threads, sizeof *workers) : NULL;
    if (!workers) return fputs("usage: peak THREADS SECONDS\n", stderr), 2;
    seconds = atof(arguments[2]);
    double rate = 0;
    for (int i = 0; i < threads; i++) {
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i])) return 1;
    }
    for (int i = 0; i < threads; i++) pthread_join(workers[i].thread, NULL), rate += workers[i].rate;
    printf("%g\n", rate);
    free(workers);
}

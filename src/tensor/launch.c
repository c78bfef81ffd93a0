#include "tensor/launch_list.h"

typedef struct {
    rush_task *task;
    const void *arguments;
    int64_t first;
} round_job;

static void run_round(const void *context, int64_t begin, int64_t end, void *scratch) {
    const round_job *job = context;
    job->task(job->arguments, job->first + begin, job->first + end, scratch);
}

void rush_launch(const rush_kernel *kernel, rush_dtype dtype, const void *arguments, rush_work work) {
    if (work.items <= 0 || rush_pending()) return;
    if (RUSH_UNLIKELY(rush_listing())) {
        rush_list_launch(kernel, dtype, arguments, work);
        return;
    }
    rush_task *task = kernel->builds[rush_isa_row][rush_element_column(dtype)];
    if (work.rounds) {
        for (int64_t round = 0; round < work.rounds; round++) {
            const round_job job = {.task = task, .arguments = arguments, .first = round * work.items};
            rush_parallel(work.items, work.cost, work.scratch, run_round, &job);
        }
    } else if (work.cost || work.scratch) {
        rush_parallel(work.items, work.cost, work.scratch, task, arguments);
    } else {
        task(arguments, 0, work.items, NULL);
    }
}

void *rush_workspace(int64_t count, size_t size) {
    rush_tensor *block = rush_new_buffer(RUSH_INTS(count, (int64_t)size), RUSH_UINT8);
    return block ? rush_address(block) : NULL;
}

bool rush_can_read_operands(void) {
    if (rush_listing()) rush_listing()->wanted_values = true;
    return !rush_listing();
}

static rush_vector_shape vector_shape(void) {
    if (!rush_listing()) return rush_isas[rush_isa_row].vectors;
    rush_listing()->depends_on_isa = true;
    return rush_listing()->target.vectors;
}

int64_t rush_lanes(rush_dtype dtype) {
    const int bytes = vector_shape().bytes;
    return rush_larger(rush_element_column(dtype) == 0 ? bytes / 4 : bytes / 8, 1);
}

int64_t rush_panel(rush_dtype dtype) { return vector_shape().across_tile * rush_lanes(dtype); }

int rush_launch_threads(void) { return rush_listing() ? rush_listing()->target.threads : rush_num_threads(); }

bool rush_may_use(unsigned extension) {
    if (!rush_listing()) return rush_isa_extensions & extension;
    rush_listing()->wanted_extensions |= extension;
    return rush_listing()->target.extensions & extension;
}

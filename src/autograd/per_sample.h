// rush_gradients inside vmap, where the graph is that of the whole batch, one level down.
#pragma once

#include "autograd/level.h"

// Whether the innermost level is a batch, and one of these stands for a sample, at that level or an outer one.
bool rush_has_samples(rush_list tensors);
// What each sample would get by itself. `grads` has one for each output, of its shape.
rush_list rush_gradients_per_sample(rush_list outputs, rush_list grads, rush_list inputs, unsigned flags);

// What the random primitives share.
#pragma once

#include "call/batching.h"

// The batching rule of an op whose first input is a model for its result, and whose others are parameters.
rush_tensor *rush_batch_random(const rush_batch *b);

// What the ops on quantized weights share. Such a weight is a uint8 tensor, [panels, bytes]; see
// kernels/quantized/layout.h. The kernels compute in float32, whatever the input's dtype.
#pragma once

#include "call/common.h"
#include "kernels/quantized/layout.h"

// A weight with no data yet. After an error it has no outputs.
rush_quantized_weight rush_describe_quantized(const char *format, int64_t outputs, int64_t features);
// Whether `packed` has the dtype and shape that such a weight has.
bool rush_require_quantized(const char *name, const rush_tensor *packed, rush_quantized_weight w);

// For .run: where the kernels write a result, and the copy that ends the op if that was not the result itself.
rush_tensor *rush_float32_result(rush_tensor *result);
void rush_finish_float32_result(rush_tensor *result, rush_tensor *written);

// A .batch rule for where the weights differ: a call for each sample.
rush_tensor *rush_batch_one_by_one(const rush_batch *b);

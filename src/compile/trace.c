// The pending trace.
#include "tensor/tensor.h"

void rush_flush_holders(rush_storage *s) { assert(!"nothing is deferred"); }

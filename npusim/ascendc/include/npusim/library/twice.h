// The calls that library.h declares twice. Each only gives its operands their shapes.
#ifdef NPUSIM_SCRATCH
#include "npusim/library/rearranging.h"
#include "npusim/library/reductions.h"
#endif

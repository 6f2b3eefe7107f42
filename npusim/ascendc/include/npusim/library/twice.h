// The calls that library.h declares twice. Each only gives its operands their shapes.
#ifdef NPUSIM_SCRATCH
#include "npusim/library/filters.h"
#include "npusim/library/norms.h"
#include "npusim/library/quantisation.h"
#include "npusim/library/rearranging.h"
#include "npusim/library/reductions.h"
#include "npusim/library/softmaxes.h"
#endif

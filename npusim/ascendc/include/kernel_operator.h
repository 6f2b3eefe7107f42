// The Ascend C kernel API, as the vendor's manual describes it.
//
// A call appends a record under its own name, and npusim/ascendc/decoding gives the record its
// meaning. Fields are 64 bits wide whatever the manual says, so that the simulator sees a value
// that would not fit.
#pragma once

#include "npusim/api/casts.h"
#include "npusim/api/composites.h"
#include "npusim/api/control.h"
#include "npusim/api/copies.h"
#include "npusim/api/cube.h"
#include "npusim/api/cube_loads.h"
#include "npusim/api/debug.h"
#include "npusim/api/fixpipe.h"
#include "npusim/api/generated.h"
#include "npusim/api/layouts.h"
#include "npusim/api/lists.h"
#include "npusim/api/masks.h"
#include "npusim/api/pools.h"
#include "npusim/api/reductions.h"
#include "npusim/api/scalar.h"
#include "npusim/api/shuffles.h"
#include "npusim/api/standard.h"
#include "npusim/api/sync.h"
#include "npusim/api/system.h"
#include "npusim/api/tiling.h"
#include "npusim/api/vector.h"
#include "npusim/library/library.h"

#ifndef unlikely
#define unlikely(condition) (condition)
#define likely(condition) (condition)
#endif
#include "npusim/registers/arithmetic.h"
#include "npusim/registers/lanes.h"
#include "npusim/registers/masks.h"
#include "npusim/registers/memory.h"
#include "npusim/registers/older_names.h"

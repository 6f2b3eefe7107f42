// Tiling data in a whole program, which has no operator to register it with.
#pragma once

#include "npusim/tiling_fields.h"
#include "securec.h"

// An operator project has its own.
#ifndef REGISTER_TILING_DATA_CLASS
#define NPUSIM_SAVE_TILING(Name, buffer, capacity) memcpy_s(buffer, capacity, this, sizeof(Name))
#define REGISTER_TILING_DATA_CLASS(owner, Name)
#endif

// The library's tiling structs. Host code includes this too, so it needs nothing of a kernel's.
#pragma once

#include <stdint.h>
#include <string.h>

#include "npusim/library/generated_types.h"

// What host code needs to plan calls of the high-level library.
#pragma once

#include "graph/tensor.h"
#include "kernel_tiling/kernel_tiling.h"
#include "npusim/library/norm_queries.h"
#include "npusim/library/queries.h"
#include "npusim/library/softmax_queries.h"
#include "npusim/matmul/host.h"
#include "register/tilingdata_base.h"
#include "tiling/platform/platform_ascendc.h"

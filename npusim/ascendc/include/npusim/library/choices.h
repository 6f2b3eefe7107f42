// The options that host code and kernels share.
#pragma once

#include <stdint.h>

#include "npusim/library/generated_types.h"

namespace AscendC {

enum class ReducePattern : uint8_t { AR, RA };

enum class TopKMode : uint8_t { TOPK_NORMAL, TOPK_NSMALL };
enum class TopKAlgo : uint8_t { RADIX_SELECT, MERGE_SORT };
enum class TopKOrder : uint8_t { UNSET, LARGEST, SMALLEST };

struct TopKConfig {
  TopKAlgo algo = TopKAlgo::MERGE_SORT;
  TopKOrder order = TopKOrder::UNSET;
  bool sorted = true;
};
inline constexpr TopKConfig defaultTopKConfig = {};

constexpr uint32_t FMOD_ITERATION_NUM_MAX = 11;

}  // namespace AscendC

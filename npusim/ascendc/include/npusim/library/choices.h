// The options that host code and kernels share.
#pragma once

#include <stdint.h>

#include "npusim/api/formats.h"
#include "npusim/library/generated_types.h"

namespace AscendC {

enum class ReducePattern : uint8_t { AR, RA, R };

enum class TopKMode : uint8_t { TOPK_NORMAL, TOPK_NSMALL };
enum class TopKAlgo : uint8_t { RADIX_SELECT, MERGE_SORT };
enum class TopKOrder : uint8_t { UNSET, LARGEST, SMALLEST };

struct TopKConfig {
  TopKAlgo algo = TopKAlgo::MERGE_SORT;
  TopKOrder order = TopKOrder::UNSET;
  bool sorted = true;
};
inline constexpr TopKConfig defaultTopKConfig = {};

enum class SortType : uint8_t { RADIX_SORT, MERGE_SORT };

struct SortConfig {
  SortType type = SortType::RADIX_SORT;
  bool isDescend = false;
  bool hasSrcIndex = false;
  bool hasDstIndex = false;
};
inline constexpr SortConfig DEFAULT_SORT_CONFIG = {};

struct TransDataConfig {
  DataFormat srcFormat;
  DataFormat dstFormat;
};

constexpr uint32_t FMOD_ITERATION_NUM_MAX = 11;

}  // namespace AscendC

namespace npusim {

// All rows in one piece: the function itself fits its work to the scratch.
template <class Tiling>
constexpr Tiling softmax_tiling(uint32_t rows, uint32_t columns, uint32_t stat_itemsize) {
  const uint32_t lanes = stat_itemsize == 2 ? 16 : 8;
  Tiling tiling;
  tiling.srcM = tiling.outMaxM = tiling.splitM = tiling.reduceM = rows;
  tiling.srcK = tiling.splitK = columns;
  tiling.srcSize = tiling.splitSize = rows * columns;
  tiling.outMaxK = tiling.reduceK = lanes;
  tiling.outMaxSize = tiling.reduceSize = rows * lanes;
  tiling.rangeM = 1;
  return tiling;
}

}  // namespace npusim

// The host's size queries and tiling functions of the SoftMax family.
#pragma once

#include "npusim/library/generated_queries.h"

namespace npusim {

template <class Tiling>
void tile_softmax(const ge::Shape& shape, uint32_t stat_itemsize, Tiling& tiling) {
  tiling = softmax_tiling<Tiling>(rows_of(shape), columns_of(shape), stat_itemsize);
}

}  // namespace npusim

namespace AscendC {

#define NPUSIM_SOFTMAX_BOUNDS(Name, NEEDS, ...)                                      \
  inline uint32_t Get##Name##MaxTmpSize(const TensorShape& shape, uint32_t itemsize, \
                                        __VA_ARGS__) {                               \
    return npusim::needs::NEEDS.by_rows(shape, itemsize).most;                       \
  }                                                                                  \
  inline uint32_t Get##Name##MinTmpSize(const TensorShape& shape, uint32_t itemsize, \
                                        __VA_ARGS__) {                               \
    return npusim::needs::NEEDS.by_rows(shape, itemsize).least;                      \
  }
NPUSIM_SOFTMAX_BOUNDS(SoftMax, SOFTMAX, bool)
NPUSIM_SOFTMAX_BOUNDS(LogSoftMax, LOG_SOFTMAX, bool)
NPUSIM_SOFTMAX_BOUNDS(SoftMaxFlash, SOFTMAX_FLASH, bool, bool)
NPUSIM_SOFTMAX_BOUNDS(SoftMaxFlashV2, SOFTMAX_FLASH_V2, uint32_t, bool, bool = false, bool = false)
NPUSIM_SOFTMAX_BOUNDS(SoftMaxGrad, SOFTMAX_GRAD, bool, bool)
#undef NPUSIM_SOFTMAX_BOUNDS

inline void GetSoftMaxFlashV3MaxMinTmpSize(const TensorShape& shape, uint32_t itemsize,
                                           uint32_t /*statItemsize*/, uint32_t& maxValue,
                                           uint32_t& minValue, bool /*isUpdate*/,
                                           bool /*isBasicBlock*/ = false) {
  npusim::needs::SOFTMAX_FLASH_V3.by_rows(shape, itemsize).into(maxValue, minValue);
}

inline void SoftMaxTilingFunc(const TensorShape& shape, uint32_t itemsize,
                              uint32_t /*scratchBytes*/, tiling::SoftMaxTiling& tiling) {
  npusim::tile_softmax(shape, itemsize, tiling);
}

inline void LogSoftMaxTilingFunc(const TensorShape& shape, uint32_t itemsize,
                                 uint32_t /*scratchBytes*/, tiling::LogSoftMaxTiling& tiling) {
  npusim::tile_softmax(shape, itemsize, tiling);
}

inline void SoftMaxFlashTilingFunc(const TensorShape& shape, uint32_t itemsize,
                                   uint32_t /*scratchBytes*/, tiling::SoftMaxTiling& tiling,
                                   bool /*isUpdate*/ = false) {
  npusim::tile_softmax(shape, itemsize, tiling);
}

inline void SoftMaxGradTilingFunc(const TensorShape& shape, uint32_t itemsize,
                                  uint32_t /*scratchBytes*/, tiling::SoftMaxTiling& tiling,
                                  bool /*isFront*/ = false) {
  npusim::tile_softmax(shape, itemsize, tiling);
}

inline void SoftMaxFlashV2TilingFunc(const TensorShape& shape, uint32_t /*itemsize*/,
                                     uint32_t statItemsize, uint32_t /*scratchBytes*/,
                                     tiling::SoftMaxTiling& tiling, bool /*isUpdate*/,
                                     bool /*isBasicBlock*/ = false,
                                     bool /*isFlashOutputBrc*/ = false) {
  npusim::tile_softmax(shape, statItemsize, tiling);
}

inline void SoftMaxFlashV3TilingFunc(const TensorShape& shape, uint32_t /*itemsize*/,
                                     uint32_t statItemsize, uint32_t /*scratchBytes*/,
                                     tiling::SoftMaxTiling& tiling, bool /*isUpdate*/,
                                     bool /*isBasicBlock*/ = false) {
  npusim::tile_softmax(shape, statItemsize, tiling);
}

inline bool IsBasicBlockInSoftMax(const tiling::SoftMaxTiling& tiling, uint32_t itemsize = 2) {
  const uint32_t columns = tiling.srcK;
  return tiling.srcM % 8 == 0 && columns % 64 == 0 && columns * itemsize >= 256 && columns < 2048;
}

}  // namespace AscendC

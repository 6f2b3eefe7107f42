// The structs that the SoftMax family takes.
#pragma once

#include "npusim/library/call.h"
#include "npusim/library/choices.h"

namespace AscendC {

struct SoftMaxShapeInfo {
  uint32_t srcM = 0;
  uint32_t srcK = 0;
  uint32_t oriSrcM = 0;
  uint32_t oriSrcK = 0;
};

struct SoftMaxParams {
  uint32_t srcM = 0;
  uint32_t srcK = 0;
  uint32_t oriSrcM = 0;
  uint32_t oriSrcK = 0;
  uint32_t loopCnt = 1;
  uint32_t splitMeanCnt = 8;
  float alpha = 0.9375;
};

enum class SoftmaxMode : uint8_t { SOFTMAX_NORMAL, SOFTMAX_OUTPUT_WITHOUT_BRC };

struct SoftmaxConfig {
  bool isCheckTiling = true;
  uint32_t oriSrcM = 0;
  uint32_t oriSrcK = 0;
  SoftmaxMode mode = SoftmaxMode::SOFTMAX_NORMAL;
};
inline constexpr SoftmaxConfig SOFTMAX_DEFAULT_CFG = {};

constexpr SoftMaxTiling SoftMaxFlashV2TilingFunc(
    const SoftMaxShapeInfo& shape, uint32_t /*itemsize*/, uint32_t statItemsize,
    uint32_t /*scratchBytes*/, bool /*isUpdate*/ = false, bool /*isBasicBlock*/ = false,
    bool /*isDataFormatNZ*/ = false, bool /*isFlashOutputBrc*/ = false) {
  return npusim::softmax_tiling<SoftMaxTiling>(shape.srcM, shape.srcK, statItemsize);
}

}  // namespace AscendC

namespace npusim {

// The shape is the call's own, or else the source's, or else the tiling's.
template <class T, class Tiling>
Rows softmax_rows(const AscendC::LocalTensor<T>& src, const Tiling& tiling,
                  const AscendC::SoftMaxShapeInfo& shape, Site site) {
  Rows rows{shape.srcM, shape.srcK, shape.oriSrcK, false};
  if (rows.count == 0 || rows.pitch == 0) {
    const AscendC::ShapeInfo own = src.GetShapeInfo();
    rows = {tiling.srcM, tiling.srcK, tiling.srcK, false};
    if (own.shapeDim > 0 && own.originalShapeDim > 0 && own.shape[own.shapeDim - 1] > 0) {
      rows.pitch = own.shape[own.shapeDim - 1];
      rows.count = AscendC::GetShapeSize(own) / rows.pitch;
      rows.used = own.originalShape[own.originalShapeDim - 1];
    }
  }
  if (rows.used < 1 || rows.used > rows.pitch || rows.pitch != padded<T>(rows.pitch)) {
    fail(site, "range", "a softmax needs 1 <= oriSrcK <= srcK, and srcK to fill blocks of 32 B",
         "give it a SoftMaxShapeInfo with all four fields");
  }
  return rows;
}

}  // namespace npusim

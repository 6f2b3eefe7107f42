// The structs that the norms take.
#pragma once

#include "npusim/library/call.h"
#include "npusim/library/choices.h"

namespace AscendC {

struct LayerNormConfig {
  bool isNoBeta = false;
  bool isNoGamma = false;
  bool isOnlyOutput = false;
  bool isOutputRstd = true;
};
inline constexpr LayerNormConfig LNCFG_NORM = {};

struct LayerNormPara {
  uint32_t aLength;
  uint32_t rLength;
  uint32_t rLengthWithPadding;
};

struct NormalizeConfig {
  ReducePattern reducePattern = ReducePattern::AR;
  int32_t aLength = -1;
  bool isNoBeta = false;
  bool isNoGamma = false;
  bool isOnlyOutput = false;
};
inline constexpr NormalizeConfig NLCFG_NORM = {};

struct NormalizePara {
  uint32_t aLength;
  uint32_t rLength;
  uint32_t rLengthWithPadding;
};

struct LayerNormGradShapeInfo {
  DataFormat dataFormat = DataFormat::ND;
};

struct WelfordUpdateConfig {
  bool isInplace = false;
};
inline constexpr WelfordUpdateConfig WFUPDATE_DEFAULT_CFG = {};

struct WelfordUpdateParam {
  uint32_t rnLength;
  uint32_t abLength;
  uint32_t abComputeLength;
  float nRec;
};

struct WelfordFinalizeConfig {
  bool isCorrection = false;
};
inline constexpr WelfordFinalizeConfig WFFINALIZE_DEFAULT_CFG = {};

struct WelfordFinalizePara {
  uint32_t rnLength;
  uint32_t abLength;
  uint32_t headCount;
  uint32_t headCountLength;
  uint32_t tailCount;
  uint32_t tailCountLength;
  float abRec;
  float rRec;
  float rRecWithCorrection;
};

}  // namespace AscendC

namespace npusim {

template <class Tiling>
Rows layers(const Tiling& tiling, Site site) {
  if (tiling.originalHLength < 1 || tiling.originalHLength > tiling.hLength) {
    fail(site, "range", "the tiling of this norm needs 1 <= originalHLength <= hLength",
         "fill it with the function's tiling call on the host");
  }
  return {int64_t{tiling.bLength} * tiling.sLength, tiling.hLength, tiling.originalHLength};
}

template <class T, class Para>
View unpadded(const AscendC::LocalTensor<T>& tensor, const Para& para) {
  return matrix(tensor, para.aLength, para.rLength, para.rLengthWithPadding);
}

}  // namespace npusim

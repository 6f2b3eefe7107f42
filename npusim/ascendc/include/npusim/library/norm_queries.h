// The host's size queries and tiling functions of the norms. A tiling carries only the shape.
#pragma once

#include "npusim/library/generated_queries.h"

namespace npusim {

// From {B, S, H}, or {B, S, H, original H}.
struct Layers {
  int64_t batches, rows, pitch, used;

  explicit Layers(const ge::Shape& shape)
      : batches(shape.GetDim(0)),
        rows(shape.GetDim(1)),
        pitch(shape.GetDim(2)),
        used(columns_of(shape)) {}

  bool sizes(const Needs& needs, uint32_t itemsize, uint32_t& most, uint32_t& least) const {
    return needs.by_rows(batches * rows, pitch, itemsize).into(most, least);
  }

  template <class Tiling>
  bool into(Tiling& tiling, int64_t original) const {
    tiling.bLength = batches, tiling.sLength = rows, tiling.hLength = pitch;
    tiling.originalHLength = original;
    return 0 < original && original <= pitch;
  }
};

}  // namespace npusim

namespace AscendC {

inline bool GetRmsNormMaxMinTmpSize(const TensorShape& shape, uint32_t itemsize, uint32_t& maxValue,
                                    uint32_t& minValue, bool /*isBasicBlock*/ = false) {
  return npusim::Layers(shape).sizes(npusim::needs::RMS_NORM, itemsize, maxValue, minValue);
}

inline bool GetRmsNormTilingInfo(const TensorShape& shape, const TensorShape& original,
                                 uint32_t /*scratchBytes*/, uint32_t /*itemsize*/,
                                 tiling::RmsNormTiling& tiling, bool /*isBasicBlock*/ = false) {
  tiling.reciprocalOfHLength = 1 / static_cast<float>(npusim::columns_of(original));
  return npusim::Layers(shape).into(tiling, npusim::columns_of(original));
}

inline bool GetDeepNormMaxMinTmpSize(const TensorShape& shape, uint32_t itemsize,
                                     bool /*isReuseSource*/, bool /*isBasicBlock*/,
                                     uint32_t& maxValue, uint32_t& minValue) {
  return npusim::Layers(shape).sizes(npusim::needs::DEEP_NORM, itemsize, maxValue, minValue);
}

inline bool GetDeepNormTilingInfo(const TensorShape& shape, const TensorShape& original,
                                  uint32_t /*scratchBytes*/, uint32_t /*itemsize*/,
                                  bool /*isReuseSource*/, bool /*isBasicBlock*/,
                                  tiling::DeepNormTiling& tiling) {
  return npusim::Layers(shape).into(tiling, npusim::columns_of(original));
}

#define NPUSIM_LAYER_QUERIES(Name, NEEDS, by)                                             \
  inline void Get##Name##MaxMinTmpSize(const TensorShape& shape, uint32_t itemsize, bool, \
                                       uint32_t& maxValue, uint32_t& minValue) {          \
    const npusim::Layers layers(shape);                                                   \
    npusim::needs::NEEDS.by(layers.batches * layers.rows, layers.pitch, itemsize)         \
        .into(maxValue, minValue);                                                        \
  }                                                                                       \
  inline void Get##Name##NDTilingInfo(const TensorShape& shape, uint32_t, uint32_t, bool, \
                                      tiling::Name##Tiling& tiling) {                     \
    npusim::Layers(shape).into(tiling, npusim::columns_of(shape));                        \
  }
NPUSIM_LAYER_QUERIES(LayerNorm, LAYER_NORM, by_rows)
NPUSIM_LAYER_QUERIES(LayerNormGrad, LAYER_NORM_GRAD, by_rows)
NPUSIM_LAYER_QUERIES(LayerNormGradBeta, LAYER_NORM_GRAD_BETA, by_columns)
#undef NPUSIM_LAYER_QUERIES

// The manual keeps this spelling too.
inline void GetLayerNormNDTillingInfo(const TensorShape& shape, uint32_t scratchBytes,
                                      uint32_t itemsize, bool isReuseSource,
                                      tiling::LayerNormTiling& tiling) {
  GetLayerNormNDTilingInfo(shape, scratchBytes, itemsize, isReuseSource, tiling);
}

inline void GetLayerNormMaxMinTmpSize(const TensorShape& shape, uint32_t itemsize,
                                      bool /*isReuseSource*/, bool /*isComputeRstd*/,
                                      bool /*isOnlyOutput*/, uint32_t& maxValue,
                                      uint32_t& minValue) {
  npusim::needs::LAYER_NORM.by_rows(shape, itemsize).into(maxValue, minValue);
}

inline void GetLayerNormNDTilingInfo(const TensorShape& shape, uint32_t /*scratchBytes*/,
                                     uint32_t /*itemsize*/, bool /*isReuseSource*/,
                                     bool /*isComputeRstd*/,
                                     tiling::LayerNormSeparateTiling& tiling) {
  tiling.aLength = npusim::rows_of(shape), tiling.rLength = npusim::columns_of(shape);
}

inline void GetNormalizeMaxMinTmpSize(const TensorShape& shape, uint32_t /*gammaItemsize*/,
                                      uint32_t itemsize, bool /*isReuseSource*/,
                                      bool /*isComputeRstd*/, bool /*isOnlyOutput*/,
                                      uint32_t& maxValue, uint32_t& minValue) {
  npusim::needs::NORMALIZE.by_rows(shape, itemsize).into(maxValue, minValue);
}

inline bool GetBatchNormMaxMinTmpSize(const TensorShape& shape, const TensorShape& /*original*/,
                                      uint32_t itemsize, bool /*isReuseSource*/, uint32_t& maxValue,
                                      uint32_t& minValue, bool /*isBasicBlock*/ = false) {
  return npusim::needs::BATCH_NORM
      .by_columns(shape.GetDim(0), shape.GetDim(1) * shape.GetDim(2), itemsize)
      .into(maxValue, minValue);
}

inline bool GetBatchNormNDTilingInfo(const TensorShape& shape, const TensorShape& original,
                                     uint32_t /*scratchBytes*/, uint32_t itemsize,
                                     bool /*isReuseSource*/, tiling::BatchNormTiling& tiling,
                                     bool /*isBasicBlock*/ = false) {
  tiling.originalBLength = original.GetDim(0);
  tiling.meanVarSize = shape.GetDim(1) * shape.GetDim(2);
  return tiling.meanVarSize * itemsize % 32 == 0;
}

inline void GetGroupNormMaxMinTmpSize(const TensorShape& shape, uint32_t itemsize,
                                      bool /*isReuseSource*/, uint32_t /*groups*/,
                                      uint32_t& maxValue, uint32_t& minValue) {
  const int64_t channels = shape.GetDim(0) * shape.GetDim(1);
  npusim::needs::GROUP_NORM.by_rows(channels, shape.GetDim(2) * shape.GetDim(3), itemsize)
      .into(maxValue, minValue);
}

inline void GetGroupNormNDTilingInfo(const TensorShape& shape, uint32_t /*scratchBytes*/,
                                     uint32_t itemsize, bool /*isReuseSource*/, uint32_t groups,
                                     tiling::GroupNormTiling& tiling) {
  const uint32_t lanes = itemsize == 2 ? 16 : 8;
  tiling.n = shape.GetDim(0), tiling.c = shape.GetDim(1), tiling.g = groups;
  tiling.d = groups == 0 ? 0 : tiling.c / groups;
  tiling.hw = shape.GetDim(2) * shape.GetDim(3);
  tiling.hwAlignSize = (tiling.hw + lanes - 1) / lanes * lanes;
  tiling.dhwAlignSize = tiling.d * tiling.hwAlignSize;
  tiling.inputXSize = tiling.n * tiling.c * tiling.hwAlignSize;
  tiling.meanVarSize = tiling.n * groups;
}

inline void GetWelfordUpdateMaxMinTmpSize(const TensorShape& shape, uint32_t itemsize,
                                          uint32_t /*statItemsize*/, bool /*isReuseSource*/,
                                          bool /*isInplace*/, uint32_t& maxValue,
                                          uint32_t& minValue) {
  npusim::needs::WELFORD_UPDATE.by_lanes(shape, itemsize).into(maxValue, minValue);
}

inline void GetWelfordFinalizeMaxMinTmpSize(const TensorShape& shape, uint32_t itemsize,
                                            bool /*isReuseSource*/, uint32_t& maxValue,
                                            uint32_t& minValue) {
  npusim::needs::WELFORD_FINALIZE.by_rows(shape, itemsize).into(maxValue, minValue);
}

}  // namespace AscendC

// The host's size queries and tiling functions whose parameters are unlike the usual ones.
//
// Sizes are those of npusim's versions. A tiling carries only the shape, since a function fits its
// work to the scratch that it is given.
#pragma once

#include "npusim/library/generated_queries.h"

namespace npusim {

inline Sizes quantising_sizes(const ge::Shape& shape, uint32_t itemsize) {
  const Need need = needs::QUANTIZE.of(itemsize);
  const int64_t rows = std::max<int64_t>(rows_of(shape), 1);
  return {need.bytes(rows, std::max<int64_t>(columns_of(shape), 64), rows),
          need.bytes(1, 64, rows)};
}

}  // namespace npusim

namespace AscendC {

inline void GetPowerMaxMinTmpSize(const TensorShape& base, const TensorShape& exponent,
                                  bool /*typeIsInt*/, uint32_t itemsize, bool /*isReuseSource*/,
                                  uint32_t& maxValue, uint32_t& minValue) {
  const TensorShape& larger = base.GetShapeSize() < exponent.GetShapeSize() ? exponent : base;
  npusim::needs::POWER.by_lanes(larger, itemsize).into(maxValue, minValue);
}

inline void GetPowerTmpBufferFactorSize(bool /*baseIsTensor*/, bool /*exponentIsTensor*/,
                                        bool /*typeIsInt*/, uint32_t itemsize, uint32_t& times,
                                        uint32_t& extraBytes) {
  npusim::needs::POWER.factors(itemsize, times, extraBytes);
}

inline void GetGeluMaxMinTmpSize(const TensorShape& shape, uint32_t itemsize, uint32_t& maxValue,
                                 uint32_t& minValue) {
  npusim::needs::FASTER_GELU_V2.by_lanes(shape, itemsize).into(maxValue, minValue);
}
NPUSIM_EACH_BOUND(Gelu)

inline void GetSwiGLUMaxMinTmpSize(const TensorShape& shape, uint32_t itemsize, uint32_t& maxValue,
                                   uint32_t& minValue, bool /*isReuseSource*/) {
  npusim::needs::SWIGLU.by_lanes(shape, itemsize).into(maxValue, minValue);
}

// These calls take no scratch, and find what little they need in free UB.
inline void GetSiluTmpSize(const TensorShape& /*shape*/, uint32_t /*itemsize*/,
                           bool /*isReuseSource*/, uint32_t& maxValue, uint32_t& minValue) {
  maxValue = minValue = 0;
}

inline void GetSwishTmpSize(const TensorShape& /*shape*/, uint32_t /*itemsize*/,
                            bool /*isReuseSource*/, uint32_t& maxValue, uint32_t& minValue) {
  maxValue = minValue = 0;
}

inline void GetArangeMaxMinTmpSize(uint32_t& maxValue, uint32_t& minValue) {
  maxValue = minValue = 0;
}

inline void GetArithProgressionMaxMinTmpSize(uint32_t& maxValue, uint32_t& minValue) {
  maxValue = minValue = 0;
}

// Bytes are moved as halves, all at once.
inline void GetBroadCastMaxMinTmpSize(const platform_ascendc::PlatformAscendC& /*platform*/,
                                      const TensorShape& src, const TensorShape& dst,
                                      uint32_t itemsize, bool /*isReuseSource*/, uint32_t& maxValue,
                                      uint32_t& minValue) {
  npusim::needs::BROADCAST.by_lanes(dst, itemsize).into(maxValue, minValue);
  const int64_t halves = itemsize == 1 ? src.GetShapeSize() + dst.GetShapeSize() + 32 : 0;
  const int64_t blocks = npusim::columns_of(src) == 1 ? src.GetShapeSize() : 0;
  const auto more = static_cast<uint32_t>(std::max((halves + 15) / 16, blocks) * 32);
  maxValue += more, minValue += more;
}

inline void GetPadMaxMinTmpSize(const TensorShape& shape, uint32_t itemsize, uint32_t& maxValue,
                                uint32_t& minValue) {
  npusim::needs::PAD.by_lanes(shape, itemsize).into(maxValue, minValue);
}

inline void PadTilingFunc(const TensorShape& shape, const TensorShape& original,
                          uint32_t /*scratchBytes*/, uint32_t /*itemsize*/,
                          tiling::PadTiling& tiling) {
  tiling.srcHeight = npusim::rows_of(shape);
  tiling.srcWidth = npusim::columns_of(shape);
  tiling.srcOriWidth = npusim::columns_of(original);
}

inline void GetUnPadMaxMinTmpSize(const platform_ascendc::PlatformAscendC& /*platform*/,
                                  const TensorShape& shape, uint32_t itemsize, uint32_t& maxValue,
                                  uint32_t& minValue) {
  npusim::needs::UNPAD.by_lanes(shape, itemsize).into(maxValue, minValue);
}

inline void UnPadTilingFunc(const TensorShape& shape, uint32_t /*scratchBytes*/,
                            uint32_t /*itemsize*/, tiling::UnPadTiling& tiling) {
  tiling.srcHeight = npusim::rows_of(shape);
  tiling.srcWidth = npusim::columns_of(shape);
}

inline void GetTransposeMaxMinTmpSize(const TensorShape& shape, uint32_t itemsize,
                                      uint32_t /*type*/, uint32_t& maxValue, uint32_t& minValue) {
  npusim::needs::TRANSPOSE.by_lanes(shape, itemsize).into(maxValue, minValue);
}

inline void GetTransposeTilingInfo(const TensorShape& shape, uint32_t /*scratchBytes*/,
                                   uint32_t /*itemsize*/, uint32_t /*type*/,
                                   tiling::ConfusionTransposeTiling& tiling) {
  const auto from_end = [&](size_t back) {
    return back <= shape.GetDimNum() ? shape.GetDim(shape.GetDimNum() - back) : 1;
  };
  tiling.batches = from_end(4), tiling.heads = from_end(3);
  tiling.rows = from_end(2), tiling.columns = from_end(1);
}

inline constexpr auto& GetConfusionTransposeMaxMinTmpSize = GetTransposeMaxMinTmpSize;
inline constexpr auto& GetConfusionTransposeTilingInfo = GetTransposeTilingInfo;

inline void GetConfusionTransposeOnlyTilingInfo(const TensorShape& shape, uint32_t scratchBytes,
                                                uint32_t itemsize,
                                                tiling::ConfusionTransposeTiling& tiling) {
  GetTransposeTilingInfo(shape, scratchBytes, itemsize, 0, tiling);
}

// Along the first axis, tiles are at least a repeat wide. Products keep two blocks for each row.
#define NPUSIM_REDUCE_QUERY(Name, NEEDS, row_bytes)                                              \
  inline void Get##Name##MaxMinTmpSize(const TensorShape& shape, TensorDataType type,            \
                                       ReducePattern pattern, bool, bool, uint32_t& maxValue,    \
                                       uint32_t& minValue) {                                     \
    const npusim::Need need = npusim::needs::NEEDS.of(ge::GetSizeByDataType(type));              \
    const int64_t rows = npusim::rows_of(shape), columns = npusim::columns_of(shape);            \
    const uint32_t kept = (rows + 7) / 8 * 8 * (row_bytes);                                      \
    maxValue = kept + need.bytes(rows, columns);                                                 \
    minValue = kept + (pattern != ReducePattern::RA ? need.bytes(1, columns)                     \
                                                    : need.bytes(rows, std::min(columns, 64L))); \
  }
NPUSIM_REDUCE_QUERY(ReduceSum, REDUCE_SUM, 0)
NPUSIM_REDUCE_QUERY(ReduceMean, REDUCE_MEAN, 0)
NPUSIM_REDUCE_QUERY(ReduceProd, REDUCE_PROD, 256)
NPUSIM_REDUCE_QUERY(ReduceMax, REDUCE_MAX, 4)
NPUSIM_REDUCE_QUERY(ReduceMin, REDUCE_MIN, 4)
NPUSIM_REDUCE_QUERY(ReduceAny, REDUCE_ANY, 4)
NPUSIM_REDUCE_QUERY(ReduceAll, REDUCE_ALL, 4)
#undef NPUSIM_REDUCE_QUERY

inline void GetSumMaxMinTmpSize(uint32_t columns, uint32_t itemsize, bool /*isReuseSource*/,
                                uint32_t& maxValue, uint32_t& minValue) {
  maxValue = minValue = npusim::needs::SUM.of(itemsize).bytes(1, columns);
}

inline void GetMeanMaxMinTmpSize(uint32_t columns, uint32_t itemsize, uint32_t totalItemsize,
                                 bool /*isReuseSource*/, uint32_t& maxValue, uint32_t& minValue) {
  npusim::Need need = npusim::needs::MEAN.of(itemsize);
  if (totalItemsize == itemsize) need.element_bits = npusim::needs::SUM.wide.element_bits;
  maxValue = minValue = need.bytes(1, columns);
}

inline void GetMeanTmpBufferFactorSize(uint32_t itemsize, uint32_t& times, uint32_t& extraBytes) {
  npusim::needs::MEAN.factors(itemsize, times, extraBytes);
}

inline void GetReduceXorSumMaxMinTmpSize(const TensorShape& shape, uint32_t itemsize,
                                         bool /*isReuseSource*/, uint32_t& maxValue,
                                         uint32_t& minValue) {
  maxValue = minValue = npusim::needs::REDUCE_XOR_SUM.by_lanes(shape, itemsize).most;
}

inline void GetCumSumMaxMinTmpSize(const TensorShape& shape, uint32_t itemsize, bool isLastAxis,
                                   bool /*isReuseSource*/, uint32_t& maxValue, uint32_t& minValue) {
  const npusim::Need need = npusim::needs::CUMSUM.of(itemsize);
  const int64_t columns = npusim::columns_of(shape), groups = (npusim::rows_of(shape) + 15) / 16;
  minValue = isLastAxis ? need.bytes(1, columns) : (itemsize == 4 ? 0 : 8 * columns + 64);
  maxValue = isLastAxis ? std::max<int64_t>(groups, 1) * minValue : minValue;
}

inline void GetSortMaxMinTmpSize(const TensorShape& shape, TensorDataType /*type*/,
                                 TensorDataType /*indexType*/, bool /*isReuseSource*/,
                                 const SortConfig& /*config*/, uint32_t& maxValue,
                                 uint32_t& minValue) {
  maxValue = minValue = npusim::needs::SORT_ELEMENTS.by_lanes(shape, 4).most;
}

// The least is for one tile before it is turned, and one after.
inline bool GetTransDataMaxMinTmpSize(const platform_ascendc::PlatformAscendC& /*platform*/,
                                      const TensorShape& shape, const TensorShape& /*dst*/,
                                      TensorDataType /*type*/, const TransDataConfig& /*config*/,
                                      uint32_t& maxValue, uint32_t& minValue) {
  return npusim::needs::TRANS_DATA.by_lanes(shape, 2).into(maxValue, minValue);
}

inline void GetDropOutMaxMinTmpSize(const TensorShape& shape, uint32_t itemsize,
                                    bool /*isReuseSource*/, uint32_t& maxValue,
                                    uint32_t& minValue) {
  npusim::needs::DROP_OUT.by_lanes(shape, itemsize).into(maxValue, minValue);
}
NPUSIM_EACH_BOUND(DropOut)

inline void GetSelectMaxMinTmpSize(const TensorShape& /*src0*/, const TensorShape& /*src1*/,
                                   uint32_t itemsize, const TensorShape& mask,
                                   uint32_t /*maskItemsize*/, bool /*isReuseMask*/,
                                   uint32_t& maxValue, uint32_t& minValue) {
  npusim::needs::SELECT.by_lanes(mask, itemsize).into(maxValue, minValue);
}
inline constexpr auto& GetSelectWithBytesMaskMaxMinTmpSize = GetSelectMaxMinTmpSize;
NPUSIM_EACH_BOUND(Select)
NPUSIM_EACH_BOUND(SelectWithBytesMask)

#define NPUSIM_QUANTISING_QUERIES(Name)                                               \
  inline void Get##Name##MaxMinTmpSize(const TensorShape& shape, uint32_t itemsize,   \
                                       uint32_t& maxValue, uint32_t& minValue) {      \
    npusim::quantising_sizes(shape, itemsize).into(maxValue, minValue);               \
  }                                                                                   \
  inline void Get##Name##TmpBufferFactorSize(uint32_t& times, uint32_t& extraBytes) { \
    npusim::needs::QUANTIZE.factors(2, times, extraBytes);                            \
  }                                                                                   \
  inline void Get##Name##TmpBufferFactorSize(const TensorShape&, uint32_t& times,     \
                                             uint32_t& extraBytes) {                  \
    npusim::needs::QUANTIZE.factors(4, times, extraBytes);                            \
  }
NPUSIM_QUANTISING_QUERIES(AscendQuant)
NPUSIM_QUANTISING_QUERIES(AscendDequant)
NPUSIM_QUANTISING_QUERIES(Quantize)
NPUSIM_QUANTISING_QUERIES(Dequantize)
#undef NPUSIM_QUANTISING_QUERIES

// Factors that go by row are first turned.
inline void GetAscendAntiQuantMaxMinTmpSize(const TensorShape& shape, const TensorShape& scale,
                                            bool isTranspose, TensorDataType /*from*/,
                                            TensorDataType /*to*/, uint32_t& maxValue,
                                            uint32_t& minValue) {
  npusim::quantising_sizes(shape, 4).into(maxValue, minValue);
  const int64_t turned = npusim::columns_of(scale) * (npusim::rows_of(scale) + 16) * 2 * 4 + 1024;
  if (isTranspose) maxValue += (turned + 31) / 32 * 32, minValue += (turned + 31) / 32 * 32;
}
NPUSIM_EACH_BOUND(AscendAntiQuant)
inline constexpr auto& GetAntiQuantizeMaxMinTmpSize = GetAscendAntiQuantMaxMinTmpSize;

inline void GetAntiQuantizeTmpBufferFactorSize(const TensorShape& /*shape*/,
                                               const TensorShape& /*scale*/,
                                               TensorDataType /*from*/, TensorDataType /*to*/,
                                               uint32_t& times, uint32_t& extraBytes) {
  npusim::needs::ANTI_QUANTIZE.factors(1, times, extraBytes);
}

inline void GetAscendAntiQuantTmpBufferFactorSize(const TensorShape& shape,
                                                  const TensorShape& scale, bool /*isTranspose*/,
                                                  TensorDataType from, TensorDataType to,
                                                  uint32_t& times, uint32_t& extraBytes) {
  GetAntiQuantizeTmpBufferFactorSize(shape, scale, from, to, times, extraBytes);
}

inline uint32_t GetConcatTmpSize(const platform_ascendc::PlatformAscendC& /*platform*/,
                                 uint32_t /*count*/, uint32_t /*itemsize*/) {
  return 0;
}

inline uint32_t GetSortTmpSize(const platform_ascendc::PlatformAscendC& /*platform*/,
                               uint32_t count, uint32_t itemsize) {
  return npusim::needs::SORT.of(itemsize).bytes(1, (count + 31L) / 32 * 32);
}

inline bool GetTopKMaxMinTmpSize(const platform_ascendc::PlatformAscendC& /*platform*/,
                                 int32_t inner, int32_t outter, bool /*isReuseSource*/,
                                 bool /*isInitIndex*/, TopKMode mode, bool /*isLargest*/,
                                 uint32_t itemsize, uint32_t& maxValue, uint32_t& minValue) {
  // In the small mode, all results are collected before they are packed.
  const uint32_t per_row = mode == TopKMode::TOPK_NSMALL ? 32 * 8 : 64;
  maxValue = minValue = npusim::needs::TOP_K.of(itemsize).bytes(1, inner) + outter * per_row;
  return true;
}

inline bool GetTopKMaxMinTmpSize(int32_t inner, int32_t outter, int32_t /*k*/, bool isReuseSource,
                                 bool isInitIndex, TopKMode mode, bool isLargest,
                                 TensorDataType /*type*/, const TopKConfig& /*config*/,
                                 uint32_t& maxValue, uint32_t& minValue) {
  return GetTopKMaxMinTmpSize(*platform_ascendc::PlatformAscendCManager::GetInstance(), inner,
                              outter, isReuseSource, isInitIndex, mode, isLargest, 4, maxValue,
                              minValue);
}

inline bool TopKTilingFunc(const platform_ascendc::PlatformAscendC& /*platform*/, int32_t inner,
                           int32_t outter, int32_t k, uint32_t /*itemsize*/, bool /*isInitIndex*/,
                           TopKMode /*mode*/, bool /*isLargest*/, tiling::TopkTiling& tiling) {
  tiling.allDataSize = inner * outter;
  return inner % 32 == 0 && 0 < k && k <= inner;
}

}  // namespace AscendC

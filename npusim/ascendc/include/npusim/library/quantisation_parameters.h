// The structs that conversions to and from narrow numbers take, and the shapes of their factors.
#pragma once

#include "npusim/api/vector.h"
#include "npusim/library/call.h"

namespace AscendC {

enum class QuantizePolicy : uint8_t {
  PER_TENSOR,
  PER_CHANNEL,
  PER_TOKEN,
  PER_GROUP,
  PER_CHANNEL_PER_GROUP,
  PER_TOKEN_PER_GROUP,
};
using AntiQuantizePolicy = QuantizePolicy;
using DequantizePolicy = QuantizePolicy;
using AscendQuantPolicy = QuantizePolicy;
using AscendAntiQuantPolicy = QuantizePolicy;
using AscendDeQuantPolicy = QuantizePolicy;

struct QuantizeConfig {
  QuantizePolicy policy;
  bool hasOffset;
  RoundMode roundMode = RoundMode::CAST_RINT;
  int32_t kDim = 1;
};

struct AntiQuantizeConfig {
  QuantizePolicy policy;
  bool hasOffset = false;
  int32_t kDim = 1;
};
using DequantizeConfig = AntiQuantizeConfig;

struct QuantizeParams {
  uint32_t m;
  uint32_t n;
  uint32_t groupSize = 0;
};
using AntiQuantizeParams = QuantizeParams;
using DequantizeParams = QuantizeParams;

// The manual gives this name to two structs. The counts only repeat a call's own.
struct AscendQuantConfig {
  uint32_t calcCount = 0;
  uint32_t offsetCount = 0;
  uint32_t scaleCount = 0;
  uint32_t workLocalSize = 0;
  bool hasOffset = false;
  int32_t kDim = 1;
  RoundMode roundMode = RoundMode::CAST_RINT;

  constexpr AscendQuantConfig(uint32_t count, uint32_t offsets, uint32_t scales, uint32_t bytes)
      : calcCount(count), offsetCount(offsets), scaleCount(scales), workLocalSize(bytes) {}
  constexpr AscendQuantConfig(bool hasOffset, int32_t kDim = 1,
                              RoundMode mode = RoundMode::CAST_RINT)
      : hasOffset(hasOffset), kDim(kDim), roundMode(mode) {}
};
inline constexpr AscendQuantConfig ASCEND_QUANT_DEFAULT_CFG = {0, 0, 0, 0};

struct AscendAntiQuantConfig {
  bool hasOffset;
  bool isTranspose;
  int32_t kDim = 1;
};

struct AscendDeQuantConfig {
  bool hasOffset;
  int32_t kDim = 1;
};

struct AscendQuantParam {
  uint32_t m;
  uint32_t n;
  uint32_t calCount;
  uint32_t groupSize = 0;
};
using AscendAntiQuantParam = AscendQuantParam;
using AscendDeQuantParam = AscendQuantParam;

enum class DeQuantMode : uint8_t { DEQUANT_WITH_SINGLE_ROW, DEQUANT_WITH_MULTI_ROW };

struct DequantParams {
  uint32_t m;
  uint32_t n;
  uint32_t calCount;
};

struct AntiQuantShapeInfo {
  uint32_t offsetHeight = 0;
  uint32_t offsetWidth = 0;
  uint32_t scaleHeight = 0;
  uint32_t scaleWidth = 0;
};

}  // namespace AscendC

namespace npusim {

// A matrix, and a table of `down` by `along` factors for it. `group` is 0 if those imply it.
struct Factors {
  int64_t rows, columns, down, along, group = 0;

  template <class T>
  View data(const AscendC::LocalTensor<T>& tensor) const {
    return matrix(tensor, rows, columns, padded<T>(columns));
  }

  // Of a uint64_t, only the float in its low half counts.
  template <class T>
  View table(const AscendC::LocalTensor<T>& tensor) const {
    if constexpr (sizeof(T) == 8) {
      return shaped(tensor.template ReinterpretCast<float>(), {down, along}, {2 * along, 2});
    } else {
      return shaped(tensor, {down, along});
    }
  }

  template <class T>
  T table(T number) const {
    return number;
  }
};

inline Factors by_channel(int64_t count, int64_t channels, Site site) {
  if (channels < 1 || count % channels != 0) {
    fail(site, "range", "the count must be a multiple of the number of scales");
  }
  return {count / channels, channels, 1, channels};
}

inline Factors by_policy(AscendC::QuantizePolicy policy, bool groups_rows,
                         const AscendC::QuantizeParams& shape, Site site) {
  using Policy = AscendC::QuantizePolicy;
  const int64_t m = shape.m, n = shape.n, group = shape.groupSize;
  if (policy == Policy::PER_TOKEN) return {m, n, m, 1};
  if (policy < Policy::PER_GROUP) return {m, n, 1, n};
  if (policy > Policy::PER_GROUP || group == 0 || group % 32 != 0) {
    fail(site, "range", "groups need the policy PER_GROUP, and a size that is a multiple of 32");
  }
  if (groups_rows) return {m, n, (m + group - 1) / group, n, group};
  return {m, n, m, (n + group - 1) / group, group};
}

inline Factors by_policy(AscendC::QuantizePolicy policy, bool groups_rows,
                         const AscendC::AscendQuantParam& shape, Site site) {
  only_on("a quantisation by token or by group", site);
  const uint32_t rows = shape.n == 0 ? 0 : shape.calCount / shape.n;
  return by_policy(policy, groups_rows, AscendC::QuantizeParams{rows, shape.n, shape.groupSize},
                   site);
}

template <bool has_offset, class Dst, class Src, class Scale, class Offset, class... Items>
void rescale(const char* function, Site site, const Factors& factors,
             const AscendC::LocalTensor<Dst>& dst, const AscendC::LocalTensor<Src>& src,
             const Scale& scale, const Offset& offset, const Items&... items) {
  const auto call = [&](const auto& shift) {
    library(function, site, factors.data(dst), factors.data(src), factors.table(scale), shift,
            Option{"group", factors.group}, items...);
  };
  if constexpr (has_offset) {
    call(factors.table(offset));
  } else {
    call(Nothing());
  }
}

// The forms of AscendAntiQuant that are told only K. The source is K by N, unless transposed.
template <bool is_transposed, class Dst, class Src, class Scale, class Offset, class Scratch>
void anti_quant(Site site, const Scratch& scratch, const AscendC::LocalTensor<Dst>& dst,
                const AscendC::LocalTensor<Src>& src, const Scale& scale, const Offset& offset,
                int64_t k, const AscendC::AntiQuantShapeInfo& shape) {
  const int64_t count = src.GetSize();
  if (k < 1 || count % k != 0) fail(site, "range", "the source's size must be a multiple of K");
  Factors factors{1, count, 1, 1};
  if constexpr (std::is_same_v<Scale, AscendC::LocalTensor<Dst>>) {
    const AscendC::ShapeInfo own = scale.GetShapeInfo();
    const int64_t n = count / k, given = int64_t{shape.scaleHeight} * shape.scaleWidth;
    const int64_t size = given > 0          ? given
                         : own.shapeDim > 0 ? AscendC::GetShapeSize(own)
                                            : scale.GetSize();
    factors = is_transposed ? Factors{n, k, n, size / n} : Factors{k, n, size / n, n};
  }
  const Option in_half{"in_half", std::is_same_v<Dst, half>};
  if constexpr (BITS<Src> == 4) {
    library("ascend_anti_quant", site, scratch, shaped(dst, {factors.rows, factors.columns}),
            lanes(src.template ReinterpretCast<uint8_t>(), count / 2), factors.table(scale),
            factors.table(offset), in_half, Option{"from_int4", 1});
  } else {
    rescale<true>("ascend_anti_quant", site, factors, dst, src, scale, offset, scratch, in_half);
  }
}

}  // namespace npusim

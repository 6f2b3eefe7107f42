// The structs that library calls take.
#pragma once

#include "npusim/api/composites.h"
#include "npusim/api/layouts.h"
#include "npusim/library/call.h"
#include "npusim/library/choices.h"

namespace AscendC {

namespace Pattern::Reduce {

struct AR {
  static constexpr int AXIS = 1;
};
struct RA {
  static constexpr int AXIS = 0;
};

}  // namespace Pattern::Reduce

struct SumParams {
  uint32_t outter = 1;
  uint32_t inner = 0;
  uint32_t n = 0;
};

struct MeanParams {
  uint32_t outter = 1;
  uint32_t inner = 0;
  uint32_t n = 0;
};

enum class CumSumAlgorithm : uint8_t { CUMSUM_ALGORITHM_LINEBYLINE, CUMSUM_ALGORITHM_SKLANSKY };

struct CumSumConfig {
  bool isLastAxis = true;
  bool isReuseSource = false;
  bool outputLastRow = false;
  CumSumAlgorithm algorithm = CumSumAlgorithm::CUMSUM_ALGORITHM_LINEBYLINE;
};
inline constexpr CumSumConfig defaultCumSumConfig = {true, false, true};

struct CumSumInfo {
  uint32_t outter = 0;
  uint32_t inner = 0;
};

struct TopKInfo {
  int32_t outter = 1;
  int32_t inner = 0;
  int32_t n = 0;
};

struct BroadcastTiling {
  uint32_t rank = 0;
};

struct PadParams {
  uint16_t leftPad = 0;
  uint16_t rightPad = 0;
  int32_t padValue = 0;
};

struct UnPadParams {
  uint16_t leftPad = 0;
  uint16_t rightPad = 0;
};

template <class From, class To>
struct TransDataParams {
  From srcLayout;
  To dstLayout;
};

struct DropOutShapeInfo {
  uint32_t firstAxis = 0;
  uint32_t srcLastAxis = 0;
  uint32_t maskLastAxis = 0;
};

struct SelectWithBytesMaskShapeInfo {
  uint32_t firstAxis = 0;
  uint32_t srcLastAxis = 0;
  uint32_t maskLastAxis = 0;
};

using PhiloxKey = uint32_t[2];
using PhiloxCounter = uint32_t[4];

struct PhiloxRandomParams {
  uint32_t stride;
  uint32_t row;
  uint32_t column;
};

}  // namespace AscendC

namespace npusim {

struct Views {
  View dst;
  View src;
};

// Both sides of a Transpose, as views of one shape.
template <class T>
Views transposed(const AscendC::LocalTensor<T>& dst, const AscendC::LocalTensor<T>& src,
                 AscendC::TransposeType type, const ConfusionTransposeTiling& tiling, Site site) {
  using Type = AscendC::TransposeType;
  const int64_t b = tiling.batches, n = tiling.heads, s = tiling.rows, h = tiling.columns;
  if (type == Type::TRANSPOSE_ND2ND_ONLY || type == Type::TRANSPOSE_ND2ND_021) {
    return {shaped(dst, {n, h, s}), shaped(src, {n, h, s}, {s * h, 1, h})};
  }
  if (type == Type::TRANSPOSE_ND2ND_102) {
    return {shaped(dst, {s, n, h}), shaped(src, {s, n, h}, {h, s * h, 1})};
  }
  if (type == Type::TRANSPOSE_ND2ND_210) {
    return {shaped(dst, {h, s, n}), shaped(src, {h, s, n}, {1, h, s * h})};
  }
  if (type < Type::TRANSPOSE_NZ2ND_0213 || type > Type::TRANSPOSE_NZ2NZ_012_WITHOUT_N) {
    lack("Transpose of this type with a tiling", site);
  }
  if (s % 16 != 0 || h % 16 != 0) lack("Transpose of NZ data with partial fractals", site);
  const auto laid = [&](const auto& tensor, std::initializer_list<int64_t> strides) {
    return shaped(tensor, {b, n, s, h / 16, 16}, strides);
  };
  const auto as_nz = [&](const auto& tensor) {
    return laid(tensor, {n * h * s, h * s, 16, s * 16});
  };
  if (type == Type::TRANSPOSE_NZ2ND_0213 || type == Type::TRANSPOSE_NZ2ND_012_WITHOUT_N) {
    return {laid(dst, {s * n * h, h, n * h}), as_nz(src)};
  }
  if (type == Type::TRANSPOSE_NZ2NZ_0213) {
    const int64_t heads = (n + 15) / 16 * 16;
    return {laid(dst, {s * h * heads, 16, h * heads, heads * 16}), as_nz(src)};
  }
  return {type == Type::TRANSPOSE_NZ2ND_012_WITH_N ? laid(dst, {}) : as_nz(dst), as_nz(src)};
}

// The two sides of a TransData, from the (N, C, D, H, W) of the plain one.
template <class T, class Shape>
Views by_channels(const AscendC::LocalTensor<T>& blocked, AscendC::DataFormat format,
                  const AscendC::LocalTensor<T>& plain, const Shape& shape) {
  using AscendC::Std::get;
  const int64_t n = get<0>(shape), c = get<1>(shape), d = get<2>(shape);
  const int64_t area = int64_t{1} * get<3>(shape) * get<4>(shape), pitch = padded<T>(area);
  const int64_t groups = (c + 15) / 16, all_n = (n + 15) / 16 * 16, pixel = all_n * 16;
  return {format == AscendC::DataFormat::NDC1HWC0
              ? shaped(blocked, {n, d, groups, area, 16})
              : shaped(blocked, {all_n, d, groups, area, 16},
                       {16, groups * area * pixel, area * pixel, pixel}),
          shaped(plain, {n, d, c, area}, {c * d * pitch, pitch, d * pitch})};
}

}  // namespace npusim

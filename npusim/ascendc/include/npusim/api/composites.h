// Calls that are no instruction. The vendor does not say what its own are made of, so their values
// are exact and their time is that of these stand-ins.
#pragma once

#include "npusim/api/copies.h"
#include "npusim/api/generated.h"
#include "npusim/api/pools.h"
#include "npusim/api/shuffles.h"

namespace AscendC {

enum class TransposeType : uint8_t {
  TRANSPOSE_TYPE_NONE,
  TRANSPOSE_NZ2ND_0213,
  TRANSPOSE_NZ2NZ_0213,
  TRANSPOSE_NZ2NZ_012_WITH_N,
  TRANSPOSE_NZ2ND_012_WITH_N,
  TRANSPOSE_NZ2ND_012_WITHOUT_N,
  TRANSPOSE_NZ2NZ_012_WITHOUT_N,
  TRANSPOSE_ND2ND_ONLY,
  TRANSPOSE_ND_UB_GM,
  TRANSPOSE_GRAD_ND_UB_GM,
  TRANSPOSE_ND2ND_B16,
  TRANSPOSE_NCHW2NHWC,
  TRANSPOSE_NHWC2NCHW,
  TRANSPOSE_ND2ND_021,
  TRANSPOSE_ND2ND_102,
  TRANSPOSE_ND2ND_210,
  TRANSPOSE_ND2NZ_WITH_INTLV,
};

struct TransposeParamsExt {
  uint16_t nSize = 0;
  uint16_t cSize = 0;
  uint16_t hSize = 0;
  uint16_t wSize = 0;
  TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;
};

// Gathers one stretch of the result at a time, by offsets that the scalar unit writes once.
template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
               const LocalTensor<uint8_t>& work, const TransposeParamsExt& shape,
               npusim::Site site = {}) {
  if (shape.transposeType == TransposeType::TRANSPOSE_TYPE_NONE) return;
  if (shape.transposeType == TransposeType::TRANSPOSE_ND2ND_B16) return Transpose(dst, src, site);
  const auto offsets = work.ReinterpretCast<uint32_t>();
  const uint32_t channels = shape.cSize;
  const uint32_t pixels = shape.hSize * shape.wSize;
  if (pixels * sizeof(T) % ONE_BLK_SIZE != 0) {
    npusim::fail(site, "alignment", "Transpose needs hSize * wSize to fill whole 32 B blocks");
  }
  const bool to_nhwc = shape.transposeType == TransposeType::TRANSPOSE_NCHW2NHWC;
  const uint32_t step = to_nhwc ? ONE_BLK_SIZE / sizeof(T) : min(pixels, 128U);
  for (uint32_t at = 0; at < (to_nhwc ? step * channels : step); ++at) {
    const uint32_t index = to_nhwc ? at % channels * pixels + at / channels : at * channels;
    offsets.SetValue(at, index * sizeof(T), site);
  }
  for (uint32_t image = 0; image < shape.nSize * channels * pixels; image += channels * pixels) {
    for (uint32_t pixel = 0; pixel < pixels; pixel += step) {
      if (to_nhwc) {
        Gather(dst[image + pixel * channels], src, offsets, (image + pixel) * sizeof(T),
               step * channels, site);
      }
      for (uint32_t channel = 0; !to_nhwc && channel < channels; ++channel) {
        Gather(dst[image + channel * pixels + pixel], src, offsets,
               (image + pixel * channels + channel) * sizeof(T), min(step, pixels - pixel), site);
      }
    }
  }
}

// As the manual describes it: blocks are gathered, weighted, and added up along each row.
template <class T>
void BilinearInterpolation(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                           const LocalTensor<uint32_t>& offsets, const LocalTensor<T>& weights,
                           npusim::Mask mask, int64_t columns, bool weightPerBlock,
                           int64_t dstBlkStride, int64_t rowStride, int64_t rows,
                           const LocalTensor<uint8_t>& work, npusim::Site site = {}) {
  constexpr int64_t LANES = ONE_REPEAT_BYTE_SIZE / sizeof(T);
  const int64_t weights_each = weightPerBlock ? DEFAULT_BLK_NUM : 1;
  LocalTensor<T> blocks = work.ReinterpretCast<T>();
  const int64_t repeats = (rows * columns * weights_each + DEFAULT_BLK_NUM - 1) / DEFAULT_BLK_NUM;
  if (npusim::IS_3510 && blocks.GetSize() < (columns + repeats) * LANES) {
    PopStackBuffer<T, TPosition::LCM>(blocks, site);  // There, the call itself needs no room.
  }
  const LocalTensor<T> spread = blocks[columns * LANES];
  for (int64_t at = 0; at < repeats; at += MAX_REPEAT_TIMES - 1) {
    Brcb(spread[at * LANES], weights[at * DEFAULT_BLK_NUM], min(repeats - at, MAX_REPEAT_TIMES - 1),
         {}, site);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const LocalTensor<T> out = dst[row * rowStride];
    npusim::barrier(PIPE_V, site);
    Gatherb(blocks.template ReinterpretCast<uint16_t>(), src.template ReinterpretCast<uint16_t>(),
            offsets[row * columns * DEFAULT_BLK_NUM], columns, {}, site);
    npusim::barrier(PIPE_V, site);
    Mul(blocks, blocks, spread[row * columns * weights_each * LANES / DEFAULT_BLK_NUM], mask,
        columns, {1, 1, weightPerBlock, 8, 8, weights_each}, site);
    Duplicate(out, 0, mask, 1, dstBlkStride, 0, site);
    npusim::barrier(PIPE_V, site);
    Add(out, blocks, out, mask, columns, {dstBlkStride, 1, dstBlkStride, 0, 8, 0}, site);
  }
}

// Stores a value all over a stretch of GM, from the part of UB that the TPipe has left.
template <class T>
void Fill(const GlobalTensor<T>& dst, uint64_t count, npusim::Given<T> value,
          npusim::Site site = {}) {
  using Word = std::conditional_t<sizeof(T) <= 2, uint16_t, uint32_t>;
  LocalTensor<T> spare;
  if (count == 0) return;
  if (!PopStackBuffer<T, TPosition::LCM>(spare, site)) {
    npusim::fail(site, "overflow", "the buffers leave no room in UB to fill GM from");
  }
  const uint64_t tile = min(count, spare.GetSize());
  npusim::barrier(PIPE_ALL, site);
  if constexpr (sizeof(T) == 8) {
    for (uint32_t at = 0; at < tile; ++at) spare.SetValue(at, value, site);
  } else {
    const int64_t bits = npusim::to_bits(value) * (sizeof(T) == 1 ? 0x101 : 1);
    const int64_t words = (tile * sizeof(T) + sizeof(Word) - 1) / sizeof(Word);
    Duplicate(spare.template ReinterpretCast<Word>(), bits, words, site);
  }
  npusim::barrier(PIPE_ALL, site);
  for (uint64_t done = 0; done < count; done += tile) {
    const int64_t bytes = min(tile, count - done) * sizeof(T);
    DataCopyPad(dst[done], spare, DataCopyExtParams{1, bytes, 0, 0, 0}, site);
  }
  npusim::barrier(PIPE_ALL, site);
}

// Its older names.
template <class T>
void InitGlobalMemory(const GlobalTensor<T>& dst, uint64_t count, npusim::Given<T> value,
                      npusim::Site site = {}) {
  Fill(dst, count, value, site);
}

template <class T>
void InitOutput(const GlobalTensor<T>& dst, uint64_t count, npusim::Given<T> value = {},
                npusim::Site site = {}) {
  Fill(dst, count, value, site);
}

}  // namespace AscendC

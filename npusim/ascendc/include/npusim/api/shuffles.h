// Calls that move elements about within UB: broadcast, gather, scatter, transposes and sorting.
#pragma once

#include "npusim/api/vector.h"

namespace AscendC {

struct BrcbRepeatParams {
  int64_t dstBlkStride = 1;
  int64_t dstRepStride = 8;

  constexpr BrcbRepeatParams() = default;
  constexpr BrcbRepeatParams(int64_t block, int64_t repeat)
      : dstBlkStride(block), dstRepStride(repeat) {}
};

struct GatherRepeatParams : BrcbRepeatParams {
  using BrcbRepeatParams::BrcbRepeatParams;
};

template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeats,
          const BrcbRepeatParams& steps, npusim::Site site = {}) {
  npusim::vector("Brcb", site, npusim::repeated(repeats),
                 {dst.operand(steps.dstBlkStride, steps.dstRepStride), src.operand()});
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& offsets, uint32_t baseBytes, int64_t count,
            npusim::Site site = {}) {
  npusim::vector("Gather", site, npusim::counted(count),
                 {dst.operand(), src.operand(), offsets.operand()}, {0, baseBytes});
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& offsets, uint32_t baseBytes, npusim::Mask mask,
            int64_t repeats, int64_t dstRepStride, npusim::Site site = {}) {
  npusim::vector("Gather", site, npusim::masked<T>(mask, repeats),
                 {dst.operand(1, dstRepStride), src.operand(), offsets.operand()}, {0, baseBytes});
}

template <class T>
void Gatherb(const LocalTensor<T>& dst, const LocalTensor<T>& src,
             const LocalTensor<uint32_t>& offsets, int64_t repeats, const GatherRepeatParams& steps,
             npusim::Site site = {}) {
  npusim::vector(
      "Gatherb", site, npusim::repeated(repeats),
      {dst.operand(steps.dstBlkStride, steps.dstRepStride), src.operand(), offsets.operand()});
}

template <class T>
void Scatter(const LocalTensor<T>& dst, const LocalTensor<T>& src,
             const LocalTensor<uint32_t>& offsets, uint32_t baseBytes, int64_t count,
             npusim::Site site = {}) {
  npusim::vector("Scatter", site, npusim::counted(count),
                 {dst.operand(), src.operand(), offsets.operand()}, {0, baseBytes});
}

template <class T>
void Scatter(const LocalTensor<T>& dst, const LocalTensor<T>& src,
             const LocalTensor<uint32_t>& offsets, uint32_t baseBytes, npusim::Mask mask,
             int64_t repeats, int64_t srcRepStride, npusim::Site site = {}) {
  npusim::vector("Scatter", site, npusim::masked<T>(mask, repeats),
                 {dst.operand(), src.operand(1, srcRepStride), offsets.operand()}, {0, baseBytes});
}

enum class GatherMaskMode : uint8_t { VERSION_V1, VERSION_V2 };
constexpr GatherMaskMode defaultGatherMaskMode = GatherMaskMode::VERSION_V2;

struct GatherMaskParams {
  int64_t src0BlockStride = 1;
  int64_t repeatTimes = 0;
  int64_t src0RepeatStride = 8;
  int64_t src1RepeatStride = 8;

  constexpr GatherMaskParams() = default;
  constexpr GatherMaskParams(int64_t block, int64_t repeats, int64_t src0Repeat, int64_t src1Repeat)
      : src0BlockStride(block),
        repeatTimes(repeats),
        src0RepeatStride(src0Repeat),
        src1RepeatStride(src1Repeat) {}
};

template <class T, class U, GatherMaskMode = defaultGatherMaskMode>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& bits,
                bool counts, int64_t lanes, const GatherMaskParams& steps, uint64_t& kept,
                npusim::Site site = {}) {
  npusim::vector("GatherMask", site, npusim::repeated(steps.repeatTimes),
                 {dst.operand(), src.operand(steps.src0BlockStride, steps.src0RepeatStride),
                  bits.operand(1, steps.src1RepeatStride)},
                 {0, counts ? lanes : -1});
  kept = npusim::inquire("kept", site, {1});
}

template <class T, GatherMaskMode = defaultGatherMaskMode>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t pattern, bool counts,
                int64_t lanes, const GatherMaskParams& steps, uint64_t& kept,
                npusim::Site site = {}) {
  npusim::vector("GatherMask", site, npusim::repeated(steps.repeatTimes),
                 {dst.operand(), src.operand(steps.src0BlockStride, steps.src0RepeatStride)},
                 {0, counts ? lanes : -1, pattern});
  kept = npusim::inquire("kept", site, {0});
}

template <class T>
void Interleave(const LocalTensor<T>& dst0, const LocalTensor<T>& dst1, const LocalTensor<T>& src0,
                const LocalTensor<T>& src1, int64_t count, npusim::Site site = {}) {
  npusim::vector("Interleave", site, npusim::counted(count),
                 {dst0.operand(), dst1.operand(), src0.operand(), src1.operand()});
}

template <class T>
void DeInterleave(const LocalTensor<T>& dst0, const LocalTensor<T>& dst1,
                  const LocalTensor<T>& src0, const LocalTensor<T>& src1, int64_t count,
                  npusim::Site site = {}) {
  npusim::vector("DeInterleave", site, npusim::counted(count),
                 {dst0.operand(), dst1.operand(), src0.operand(), src1.operand()});
}

template <class T>
void DeInterleave(const LocalTensor<T>& dst0, const LocalTensor<T>& dst1, const LocalTensor<T>& src,
                  int64_t srcCount, npusim::Site site = {}) {
  npusim::vector("DeInterleave", site, npusim::counted(srcCount / 2),
                 {dst0.operand(), dst1.operand(), src.operand()});
}

template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, npusim::Site site = {}) {
  npusim::vector("Transpose", site, npusim::repeated(1), {dst.operand(), src.operand()});
}

constexpr int32_t NCHW_CONV_ADDR_LIST_SIZE = 16;

struct TransDataTo5HDParams {
  bool dstHighHalf = false;
  bool srcHighHalf = false;
  int64_t repeatTimes = 1;
  int64_t dstRepStride = 0;
  int64_t srcRepStride = 0;

  constexpr TransDataTo5HDParams() = default;
  constexpr TransDataTo5HDParams(bool dstHigh, bool srcHigh, int64_t repeats, int64_t dstRepeat,
                                 int64_t srcRepeat)
      : dstHighHalf(dstHigh),
        srcHighHalf(srcHigh),
        repeatTimes(repeats),
        dstRepStride(dstRepeat),
        srcRepStride(srcRepeat) {}
};

}  // namespace AscendC

namespace npusim {

template <class T>
Operand block_at(uint64_t given) {
  return {ANYWHERE_IN_UB, ub_address(given), text(type_name<T>())};
}

template <class T>
Operand block_at(const AscendC::LocalTensor<T>& tensor) {
  return tensor.operand();
}

template <class T, class Block>
void transpose_blocks(const Block* dst, const Block* src,
                      const AscendC::TransDataTo5HDParams& steps, Site site) {
  constexpr int COUNT = AscendC::NCHW_CONV_ADDR_LIST_SIZE;
  Record record =
      vector_record(repeated(steps.repeatTimes), {0, steps.dstHighHalf, steps.srcHighHalf});
  for (int at = 0; at < 2 * COUNT; ++at) {
    Operand block = block_at<T>(at < COUNT ? dst[at] : src[at - COUNT]);
    block.repeat_stride = at < COUNT ? steps.dstRepStride : steps.srcRepStride;
    record.add(block);
  }
  record.send("TransDataTo5HD", site);
}

}  // namespace npusim

namespace AscendC {

template <class T>
void TransDataTo5HD(const LocalTensor<T>* dst, const LocalTensor<T>* src,
                    const TransDataTo5HDParams& steps, npusim::Site site = {}) {
  npusim::transpose_blocks<T>(dst, src, steps, site);
}

template <class T>
void TransDataTo5HD(const uint64_t* dst, const uint64_t* src, const TransDataTo5HDParams& steps,
                    npusim::Site site = {}) {
  npusim::transpose_blocks<T>(dst, src, steps, site);
}

template <class T>
void TransDataTo5HD(const LocalTensor<uint64_t>& dst, const LocalTensor<uint64_t>& src,
                    const TransDataTo5HDParams& steps, npusim::Site site = {}) {
  uint64_t lists[2][NCHW_CONV_ADDR_LIST_SIZE];
  for (int at = 0; at < NCHW_CONV_ADDR_LIST_SIZE; ++at) {
    lists[0][at] = dst.GetValue(at, site);
    lists[1][at] = src.GetValue(at, site);
  }
  npusim::transpose_blocks<T>(lists[0], lists[1], steps, site);
}

template <class T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& scores,
            const LocalTensor<uint32_t>& indices, int64_t repeats, npusim::Site site = {}) {
  npusim::vector("Sort32", site, npusim::repeated(repeats),
                 {dst.operand(), scores.operand(), indices.operand()});
}

constexpr int32_t MRG_SORT_ELEMENT_LEN = 4;

template <class T>
struct MrgSortSrcList {
  LocalTensor<T> src1, src2, src3, src4;

  MrgSortSrcList() = default;
  MrgSortSrcList(const LocalTensor<T>& a, const LocalTensor<T>& b, const LocalTensor<T>& c,
                 const LocalTensor<T>& d)
      : src1(a), src2(b), src3(c), src4(d) {}
};

struct MrgSort4Info {
  int64_t elementLengths[MRG_SORT_ELEMENT_LEN] = {};
  bool ifExhaustedSuspension = false;
  int64_t validBit = 0;
  int64_t repeatTimes = 1;

  MrgSort4Info() = default;
  MrgSort4Info(const uint16_t lengths[], bool stops, int64_t valid, int64_t repeats)
      : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
        ifExhaustedSuspension(stops),
        validBit(valid),
        repeatTimes(repeats) {}
};

// Each list's length travels as its block stride.
template <class T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& lists, const MrgSort4Info& info,
             npusim::Site site = {}) {
  const int64_t* lengths = info.elementLengths;
  npusim::Record record = npusim::vector_record(npusim::repeated(info.repeatTimes),
                                                {0, info.validBit, info.ifExhaustedSuspension});
  record.add(dst.operand()).add(lists.src1.operand(lengths[0])).add(lists.src2.operand(lengths[1]));
  if ((info.validBit & 4) != 0) record.add(lists.src3.operand(lengths[2]));
  if ((info.validBit & 8) != 0) record.add(lists.src4.operand(lengths[3]));
  record.send("MrgSort", site);
}

inline void GetMrgSortResult(uint16_t& a, uint16_t& b, uint16_t& c, uint16_t& d,
                             npusim::Site site = {}) {
  const int64_t taken = npusim::inquire("GetMrgSortResult", site);
  a = taken, b = taken >> 16, c = taken >> 32, d = taken >> 48;
}

}  // namespace AscendC

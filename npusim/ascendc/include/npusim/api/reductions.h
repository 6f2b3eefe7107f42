// Reductions of pairs, blocks, repeats and whole tensors.
#pragma once

#include "npusim/api/vector.h"

namespace npusim {

// How many elements of a work tensor hold each repeat's partial result. The 950 needs none.
constexpr int64_t PARTIAL_SUM = IS_3510 ? 0 : 1;
constexpr int64_t PARTIAL_EXTREME = 2 * PARTIAL_SUM;

}  // namespace npusim

namespace AscendC {

enum class ReduceType : uint8_t { SUM, MAX, MIN };
enum class ReduceOrder : uint8_t {
  ORDER_VALUE_INDEX,
  ORDER_INDEX_VALUE,
  ORDER_ONLY_VALUE,
  ORDER_ONLY_INDEX,
};

// Each has an older name for each kind. Those of blocks and pairs take the repeats before the mask.
#define NPUSIM_REDUCE(Name, Call, kind, U, first, second, ...)                              \
  template <__VA_ARGS__, bool isSetMask = true>                                             \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, first, second,            \
            int64_t dstRepStride, int64_t srcBlkStride, int64_t srcRepStride,               \
            ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, npusim::Site site = {}) {   \
    npusim::vector(#Call, site, npusim::masked<U>(mask, repeats, isSetMask),                \
                   {dst.operand(1, dstRepStride), src.operand(srcBlkStride, srcRepStride)}, \
                   {0, static_cast<int64_t>(kind), static_cast<int64_t>(order)});           \
  }

NPUSIM_REDUCE(ReduceRepeat, ReduceRepeat, kind, U, npusim::Mask mask, int64_t repeats,
              ReduceType kind, class T, class U)
NPUSIM_REDUCE(ReduceDataBlock, ReduceDataBlock, kind, U, npusim::Mask mask, int64_t repeats,
              ReduceType kind, class T, class U)
NPUSIM_REDUCE(ReducePairElem, ReducePairElem, kind, U, npusim::Mask mask, int64_t repeats,
              ReduceType kind, class T, class U)

#define NPUSIM_WHOLE(Name, kind)                                                             \
  NPUSIM_REDUCE(Name, ReduceRepeat, ReduceType::kind, T, npusim::Mask mask, int64_t repeats, \
                class T)
#define NPUSIM_PARTS(Name, Call, kind) \
  NPUSIM_REDUCE(Name, Call, ReduceType::kind, T, int64_t repeats, npusim::Mask mask, class T)
NPUSIM_WHOLE(WholeReduceSum, SUM)
NPUSIM_WHOLE(WholeReduceMax, MAX)
NPUSIM_WHOLE(WholeReduceMin, MIN)
NPUSIM_PARTS(BlockReduceSum, ReduceDataBlock, SUM)
NPUSIM_PARTS(BlockReduceMax, ReduceDataBlock, MAX)
NPUSIM_PARTS(BlockReduceMin, ReduceDataBlock, MIN)
NPUSIM_PARTS(PairReduceSum, ReducePairElem, SUM)
#undef NPUSIM_PARTS
#undef NPUSIM_WHOLE
#undef NPUSIM_REDUCE

template <class T, bool isSetMask = true>
void RepeatReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeats,
                     int64_t mask, int64_t /*dstBlkStride*/, int64_t srcBlkStride,
                     int64_t dstRepStride, int64_t srcRepStride, npusim::Site site = {}) {
  WholeReduceSum<T, isSetMask>(dst, src, mask, repeats, dstRepStride, srcBlkStride, srcRepStride,
                               ReduceOrder::ORDER_ONLY_VALUE, site);
}

template <class T, bool isSetMask = true>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work,
               int64_t count, npusim::Site site = {}) {
  npusim::vector("ReduceSum", site, npusim::counted(count, isSetMask),
                 {dst.operand(), src.operand(), work.operand()});
}

template <class T>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work,
               npusim::Mask mask, int64_t repeats, int64_t srcRepStride, npusim::Site site = {}) {
  npusim::vector("ReduceSum", site, npusim::masked<T>(mask, repeats),
                 {dst.operand(), src.operand(1, srcRepStride), work.operand()},
                 {0, 0, npusim::PARTIAL_SUM});
}

#define NPUSIM_EXTREME(Name)                                                                  \
  template <class T>                                                                          \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work, \
            int64_t count, bool withIndex = false, npusim::Site site = {}) {                  \
    npusim::vector(#Name, site, npusim::counted(count),                                       \
                   {dst.operand(), src.operand(), work.operand()},                            \
                   {0, withIndex, npusim::PARTIAL_EXTREME});                                  \
  }                                                                                           \
  template <class T>                                                                          \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work, \
            npusim::Mask mask, int64_t repeats, int64_t srcRepStride, bool withIndex = false, \
            npusim::Site site = {}) {                                                         \
    npusim::vector(#Name, site, npusim::masked<T>(mask, repeats),                             \
                   {dst.operand(), src.operand(1, srcRepStride), work.operand()},             \
                   {0, withIndex, npusim::PARTIAL_EXTREME});                                  \
  }
NPUSIM_EXTREME(ReduceMax)
NPUSIM_EXTREME(ReduceMin)
#undef NPUSIM_EXTREME

template <class T>
T GetReduceRepeatSumSpr(npusim::Site site = {}) {
  return npusim::from_bits<T>(npusim::inquire("GetReduceRepeatSumSpr", site));
}

template <class T>
T GetAccVal(npusim::Site site = {}) {
  return GetReduceRepeatSumSpr<T>(site);
}

// The index comes as the bits of a T.
template <class T>
void GetReduceRepeatMaxMinSpr(T& value, T& index, npusim::Site site = {}) {
  npusim::only_on<2201>("GetReduceRepeatMaxMinSpr", site);
  const int64_t both = npusim::inquire("GetReduceRepeatMaxMinSpr", site);
  value = npusim::from_bits<T>(both);
  index = npusim::from_bits<T>(both >> 32);
}

template <class T>
void GetReduceRepeatMaxMinSpr(T& value, npusim::Site site = {}) {
  T index;
  GetReduceRepeatMaxMinSpr(value, index, site);
}

template <class T>
void GetReduceMaxMinCount(T& value, T& index, npusim::Site site = {}) {
  GetReduceRepeatMaxMinSpr(value, index, site);
}

}  // namespace AscendC

// Calls that fill a register, move its lanes, or reduce them.
#pragma once

#include "npusim/registers/types.h"

namespace npusim {

constexpr Options reduction_named(AscendC::ReduceType type) {
  constexpr const char* NAMES[] = {"sum", "max", "min"};
  return {NAMES[static_cast<int>(type)]};
}

// The mask of the lanes that the last Squeeze filled, for the store that follows it.
struct Squeezed {
  AscendC::Reg::MaskReg filled;
};

}  // namespace npusim

namespace AscendC::Reg {

enum class IndexOrder : uint8_t { INCREASE_ORDER, DECREASE_ORDER };
enum class PairReduce : uint8_t { SUM };
enum class GatherMaskMode : uint8_t { NO_STORE_REG, STORE_REG };
enum class HistogramsBinType : uint8_t { BIN0, BIN1 };
enum class HistogramsType : uint8_t { FREQUENCY, ACCUMULATE };

template <class T = DefaultType, class U, class = npusim::Lane<U>>
void Select(U& dst, const U& a, const U& b, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("select", site, {dst}, {a, b, mask});
}

template <class T = DefaultType, MaskMergeMode mode = MaskMergeMode::MERGING, class U,
          class = npusim::Lane<U>>
void Move(U& dst, const U& src, const MaskReg& mask, npusim::Site site = {}) {
  if constexpr (mode == MaskMergeMode::MERGING) {
    Select(dst, src, dst, mask, site);
  } else {
    npusim::step("masked", site, {dst}, {src, mask});
  }
}

template <class T = DefaultType, class U>
void Move(U& dst, const U& src) {
  dst = src;
}

template <class T = DefaultType, class Scalar = DefaultType, class U, class Given>
void Duplicate(U& dst, Given scalar, npusim::Site site = {}) {
  npusim::step("duplicate", site, {dst}, {}, {}, npusim::scalar_for<U>(scalar));
}

template <class T = DefaultType, MaskMergeMode mode = MaskMergeMode::ZEROING,
          class Scalar = DefaultType, class U, class Given,
          class = std::enable_if_t<!std::is_same_v<U, Given>>>
void Duplicate(U& dst, Given scalar, const MaskReg& mask, npusim::Site site = {}) {
  U whole;
  Duplicate(whole, scalar, site);
  Move<T, mode>(dst, whole, mask, site);
}

template <class T = DefaultType, HighLowPart part = HighLowPart::LOWEST,
          MaskMergeMode mode = MaskMergeMode::ZEROING, class U>
void Duplicate(U& dst, const U& src, const MaskReg& mask, npusim::Site site = {}) {
  U whole;
  npusim::step("broadcast", site, {whole}, {src}, {npusim::half_named(part)});
  Move<T, mode>(dst, whole, mask, site);
}

template <class T = DefaultType, IndexOrder order = IndexOrder::INCREASE_ORDER,
          class Scalar = DefaultType, class U, class Given>
void Arange(U& dst, Given first, npusim::Site site = {}) {
  npusim::step("arange", site, {dst}, {}, {order == IndexOrder::DECREASE_ORDER ? "falling" : ""},
               npusim::scalar_for<U>(first));
}

template <class T = DefaultType, class U, class = npusim::Lane<U>>
void Interleave(U& low, U& high, const U& a, const U& b, npusim::Site site = {}) {
  npusim::step("interleave", site, {low, high}, {a, b});
}

template <class T = DefaultType, class U, class = npusim::Lane<U>>
void DeInterleave(U& even, U& odd, const U& a, const U& b, npusim::Site site = {}) {
  npusim::step("deinterleave", site, {even, odd}, {a, b});
}

template <class T = DefaultType, class From = DefaultType, HighLowPart part = HighLowPart::LOWEST,
          class U, class V, class = npusim::Lane<U>>
void Pack(U& dst, const V& src, npusim::Site site = {}) {
  npusim::step("pack", site, {dst}, {src}, {npusim::half_named(part)});
}

template <class T = DefaultType, class From = DefaultType, HighLowPart part = HighLowPart::LOWEST,
          class U, class V, class = npusim::Lane<U>>
void UnPack(U& dst, const V& src, npusim::Site site = {}) {
  npusim::step("unpack", site, {dst}, {src}, {npusim::half_named(part)});
}

template <class T = DefaultType, class Index = DefaultType, class U, class V>
void Gather(U& dst, const U& src, const V& indices, npusim::Site site = {}) {
  npusim::step("permute", site, {dst}, {src, indices});
}

template <class T = DefaultType, GatherMaskMode mode = GatherMaskMode::NO_STORE_REG, class U>
void Squeeze(U& dst, const U& src, const MaskReg& mask, npusim::Site site = {}) {
  if constexpr (mode == GatherMaskMode::STORE_REG) {
    npusim::step("squeeze", site, {dst, npusim::per_core<npusim::Squeezed>().filled}, {src, mask});
  } else {
    npusim::step("squeeze", site, {dst}, {src, mask});
  }
}

template <class T = DefaultType, class U>
void Unsqueeze(U& dst, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("unsqueeze", site, {dst}, {mask});
}

template <ReduceType type = ReduceType::SUM, class T = DefaultType, class From = DefaultType,
          MaskMergeMode mode = MaskMergeMode::ZEROING, class U, class V>
void Reduce(U& dst, const V& src, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("reduce", site, {dst}, {src, mask}, npusim::reduction_named(type));
}

template <ReduceType type = ReduceType::SUM, class T = DefaultType,
          MaskMergeMode mode = MaskMergeMode::ZEROING, class U, class V>
void ReduceDataBlock(U& dst, const V& src, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("reduce_blocks", site, {dst}, {src, mask}, npusim::reduction_named(type));
}

template <PairReduce type = PairReduce::SUM, class T = DefaultType,
          MaskMergeMode mode = MaskMergeMode::ZEROING, class U>
void PairReduceElem(U& dst, const U& src, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("reduce_pairs", site, {dst}, {src, mask}, {"sum"});
}

template <class From = DefaultType, class T = DefaultType, HistogramsBinType bins,
          HistogramsType type, class U, class V>
void Histograms(U& dst, const V& src, const MaskReg& mask, npusim::Site site = {}) {
  const char* kind = type == HistogramsType::ACCUMULATE ? "cumulative" : "";
  npusim::step("histogram", site, {dst}, {dst, src, mask},
               {kind, "", 0, 0, static_cast<int>(bins)});
}

}  // namespace AscendC::Reg

// Sorts into records of 8 B: a score, and then its index.
#pragma once

#include "npusim/api/shuffles.h"
#include "npusim/library/call.h"
#include "npusim/library/choices.h"

namespace npusim {

template <class... Items>
void sort_elements(Site site, const AscendC::SortConfig& config, const Items&... items) {
  library("sort_elements", site, items..., Option{"descending", config.isDescend},
          Unused{"RADIX_SORT", config.type == AscendC::SortType::RADIX_SORT});
}

}  // namespace npusim

namespace AscendC {

// Both are in elements of T, as kernels index their tensors with them.
template <class T>
constexpr uint32_t GetSortLen(uint32_t records) {
  return records * (8 / sizeof(T));
}

template <class T>
constexpr uint32_t GetSortOffset(uint32_t records) {
  return GetSortLen<T>(records);
}

// Only older chips need their scores prepared.
template <class T>
void Concat(LocalTensor<T>& prepared, const LocalTensor<T>& src, const LocalTensor<T>& /*scratch*/,
            int64_t /*repeats*/) {
  prepared = src;
}

template <class T, bool isFullSort>
void Sort(const LocalTensor<T>& dst, const LocalTensor<T>& scores,
          const LocalTensor<uint32_t>& indices, const LocalTensor<T>& scratch, int64_t repeats,
          npusim::Site site = {}) {
  if (repeats > MAX_REPEAT_TIMES) npusim::fail(site, "range", "Sort takes at most 255 repeats");
  const int64_t count = 32 * repeats;
  npusim::library("sort", site, npusim::scratch(scratch), npusim::lanes(dst, GetSortLen<T>(count)),
                  npusim::lanes(scores, count), npusim::lanes(indices, count),
                  npusim::Option{"whole", isFullSort});
}

template <class T>
void Extract(const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
             const LocalTensor<T>& records, int64_t repeats, npusim::Site site = {}) {
  const int64_t count = 32 * repeats;
  npusim::library("extract", site, npusim::lanes(scores, count), npusim::lanes(indices, count),
                  npusim::lanes(records, GetSortLen<T>(count)));
}

template <class T, bool isExhaustedSuspension = false>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& lists, const uint16_t lengths[],
             uint32_t taken[], uint16_t validBit, int64_t repeats, npusim::Site site = {}) {
  MrgSort(dst, lists, MrgSort4Info(lengths, isExhaustedSuspension, validBit, repeats), site);
  if constexpr (isExhaustedSuspension) {
    uint16_t counts[4];
    GetMrgSortResult(counts[0], counts[1], counts[2], counts[3], site);
    for (int at = 0; at < 4; ++at) taken[at] = counts[at];
  }
}

}  // namespace AscendC

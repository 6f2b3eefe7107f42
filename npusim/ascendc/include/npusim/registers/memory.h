// Loads of registers from UB, stores to it, and the barriers between them.
#pragma once

#include "npusim/registers/distributions.h"
#include "npusim/registers/lanes.h"

namespace AscendC::Reg {

enum class DataCopyMode : uint8_t { DATA_BLOCK_COPY };
enum class MaskDist : uint8_t { DIST_NORM, DIST_US, DIST_DS, DIST_PACK };
enum class MemType : uint8_t {
  VEC_STORE,
  VEC_LOAD,
  VEC_ALL,
  SCALAR_STORE,
  SCALAR_LOAD,
  SCALAR_ALL
};

struct AddrReg {
  int64_t bytes = 0;
};

// It holds the part of a block that an unaligned access has left over. Here the access is whole
// at once, and this only sees that the calls come in the order that the chip needs.
struct UnalignReg {
  int64_t blocks[2] = {-1, -1};  // Where a load may start.
  int64_t end = 0;               // Of the last store.
  bool is_appending = false;
  npusim::Site site{nullptr, 0};

  void require_flushed() const {
    if (is_appending || end % npusim::BLOCK_BYTES != 0) {
      npusim::fail(site, "operand", "the tail of this unaligned store never leaves its register",
                   "call StoreUnAlignPost after the last StoreUnAlign of each run of addresses");
    }
  }

  ~UnalignReg() { require_flushed(); }
};

using UnalignRegForLoad = UnalignReg;
using UnalignRegForStore = UnalignReg;

}  // namespace AscendC::Reg

namespace npusim {

inline Fields in_ub(const volatile void* pointer, int64_t count = 0, int64_t offset_bytes = 0) {
  return {ub_address(reinterpret_cast<uint64_t>(pointer)) + offset_bytes, count};
}

template <AscendC::Reg::LoadDist dist>
void load(Site site, std::initializer_list<Use> results, const Fields& place) {
  step("load", site, results, {}, {AscendC::Reg::LOAD_DISTS[static_cast<int>(dist)]}, place);
}

template <AscendC::Reg::StoreDist dist>
void store(Site site, std::initializer_list<Use> sources, const Fields& place) {
  step("store", site, {}, sources, {AscendC::Reg::STORE_DISTS[static_cast<int>(dist)]}, place);
}

template <AscendC::Reg::StoreDist dist>
void store(Site site, const Use& src, const Use& mask, const Fields& place) {
  using AscendC::Reg::StoreDist;
  if (StoreDist::DIST_FIRST_ELEMENT_B8 <= dist && dist <= StoreDist::DIST_FIRST_ELEMENT_B32) {
    store<dist>(site, {src}, place);
  } else {
    store<dist>(site, {src, mask}, place);
  }
}

template <AscendC::Reg::MaskDist dist>
void load_mask(Site site, AscendC::Reg::MaskReg& mask, const volatile void* from, int64_t offset) {
  using AscendC::Reg::MaskDist;
  constexpr int SIZE = dist == MaskDist::DIST_US ? 2 : 1, STEP = dist == MaskDist::DIST_DS ? 2 : 1;
  AscendC::Reg::RegTensor<uint8_t> bits;
  step("load_unaligned", site, {bits}, {}, {"", "", BLOCK_BYTES / SIZE},
       in_ub(from, BLOCK_BYTES * STEP / SIZE, offset));
  step("to_mask", site, {mask}, {bits}, {"", "", SIZE, STEP});
}

// Every `every`th bit.
inline void store_mask(Site site, const AscendC::Reg::MaskReg& mask, int every, Fields place) {
  AscendC::Reg::RegTensor<uint8_t> bits;
  place.count = BLOCK_BYTES / every;
  step("from_mask", site, {bits}, {mask}, {"", "", 0, every});
  step("store_unaligned", site, {}, {bits}, {"", "", static_cast<int>(place.count)}, place);
}

inline void load_unaligned(Site site, const Use& dst, AscendC::Reg::UnalignRegForLoad& spare,
                           Fields place, int64_t step_bytes) {
  const int64_t block = place.address / BLOCK_BYTES;
  if (place.address % BLOCK_BYTES != 0 && block != spare.blocks[0] && block != spare.blocks[1]) {
    fail(site, "operand", "this unaligned load starts in a block that its register does not hold",
         "call LoadUnAlignPre with the same address first");
  }
  place.count = dst.parts * REGISTER_BYTES;
  step("load_unaligned", site, {dst}, {}, {}, place);
  spare.blocks[0] = (place.address + place.count) / BLOCK_BYTES;
  spare.blocks[1] = (place.address + step_bytes) / BLOCK_BYTES;
}

inline void continue_store(Site site, AscendC::Reg::UnalignRegForStore& spare,
                           const Fields& place) {
  if (place.address != spare.end) spare.require_flushed();
  spare.end = place.address + place.count;
  spare.site = site;
}

inline void store_unaligned(Site site, const Use& src, const Fields& place) {
  if (place.count > src.parts * REGISTER_BYTES) {
    fail(site, "range", "this stores more elements than its register holds");
  }
  step("store_unaligned", site, {}, {src}, {}, place);
}

}  // namespace npusim

namespace AscendC::Reg {

template <class T>
AddrReg CreateAddrReg(uint16_t i, uint32_t i_stride, uint16_t j = 0, uint32_t j_stride = 0,
                      uint16_t k = 0, uint32_t k_stride = 0, uint16_t l = 0,
                      uint32_t l_stride = 0) {
  const uint32_t elements = i * i_stride + j * j_stride + k * k_stride + l * l_stride;
  return {static_cast<int32_t>(elements * sizeof(T))};
}

template <MemType before, MemType after>
void LocalMemBar(npusim::Site site = {}) {
  constexpr const char* NAMES[] = {"store", "load", "all"};
  if constexpr (after > MemType::VEC_ALL) {
    npusim::lack("a scalar access that waits for a register function's own loads or stores", site);
  } else if constexpr (before <= MemType::VEC_ALL) {
    npusim::step("barrier", site, {}, {},
                 {NAMES[static_cast<int>(before)], NAMES[static_cast<int>(after)]});
  }
}

template <SpecialPurposeReg>
void ClearSpr(npusim::Site site = {}) {
  npusim::step("clear_appended", site, {}, {});
}

// Aligned, one register.

template <class T = DefaultType, LoadDist dist = LoadDist::DIST_NORM, class U,
          class = npusim::Lane<U>>
void LoadAlign(U& dst, T* src, AddrReg offset, npusim::Site site = {}) {
  npusim::load<dist>(site, {dst}, npusim::in_ub(src, 0, offset.bytes));
}

template <class T = DefaultType, LoadDist dist = LoadDist::DIST_NORM, class U,
          class = npusim::Lane<U>>
void LoadAlign(U& dst, T* src, npusim::Site site = {}) {
  LoadAlign<T, dist>(dst, src, AddrReg{}, site);
}

template <class T = DefaultType, PostLiteral post, LoadDist dist = LoadDist::DIST_NORM, class U,
          class = npusim::Lane<U>>
void LoadAlign(U& dst, T*& src, int32_t stride, npusim::Site site = {}) {
  npusim::load<dist>(site, {dst}, npusim::in_ub(src));
  npusim::post_update<post>(src, stride * sizeof(T));
}

template <class T = DefaultType, StoreDist dist = StoreDist::DIST_NORM, class U,
          class = npusim::Lane<U>>
void StoreAlign(T* dst, const U& src, const MaskReg& mask, npusim::Site site = {}) {
  npusim::store<dist>(site, src, mask, npusim::in_ub(dst));
}

template <class T = DefaultType, StoreDist dist = StoreDist::DIST_NORM, class U>
void StoreAlign(T* dst, const U& src, AddrReg offset, const MaskReg& mask, npusim::Site site = {}) {
  npusim::store<dist>(site, src, mask, npusim::in_ub(dst, 0, offset.bytes));
}

template <class T = DefaultType, PostLiteral post, StoreDist dist = StoreDist::DIST_NORM, class U>
void StoreAlign(T*& dst, const U& src, int32_t stride, const MaskReg& mask,
                npusim::Site site = {}) {
  npusim::store<dist>(site, src, mask, npusim::in_ub(dst));
  npusim::post_update<post>(dst, stride * sizeof(T));
}

// Aligned, two registers.

template <class T = DefaultType, LoadDist dist, class U>
void LoadAlign(U& even, U& odd, T* src, AddrReg offset, npusim::Site site = {}) {
  npusim::load<dist>(site, {even, odd}, npusim::in_ub(src, 0, offset.bytes));
}

template <class T = DefaultType, LoadDist dist, class U>
void LoadAlign(U& even, U& odd, T* src, npusim::Site site = {}) {
  LoadAlign<T, dist>(even, odd, src, AddrReg{}, site);
}

template <class T = DefaultType, PostLiteral post, LoadDist dist, class U>
void LoadAlign(U& even, U& odd, T*& src, int32_t stride, npusim::Site site = {}) {
  npusim::load<dist>(site, {even, odd}, npusim::in_ub(src));
  npusim::post_update<post>(src, stride * sizeof(T));
}

template <class T = DefaultType, StoreDist dist, class U>
void StoreAlign(T* dst, const U& even, const U& odd, const MaskReg& /*ignored*/,
                npusim::Site site = {}) {
  npusim::store<dist>(site, {even, odd}, npusim::in_ub(dst));
}

template <class T = DefaultType, StoreDist dist, class U>
void StoreAlign(T* dst, const U& even, const U& odd, AddrReg offset, const MaskReg& /*ignored*/,
                npusim::Site site = {}) {
  npusim::store<dist>(site, {even, odd}, npusim::in_ub(dst, 0, offset.bytes));
}

// Blocks at a stride.

template <class T = DefaultType, DataCopyMode mode, class U>
void LoadAlign(U& dst, T* src, uint32_t block_stride, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("load_strided", site, {dst}, {mask}, {}, npusim::in_ub(src, block_stride));
}

template <class T = DefaultType, DataCopyMode mode, PostLiteral post, class U>
void LoadAlign(U& dst, T*& src, uint32_t block_stride, uint32_t repeat_stride, const MaskReg& mask,
               npusim::Site site = {}) {
  T* next = src + repeat_stride * npusim::BLOCK_BYTES / sizeof(T);
  LoadAlign<T, mode>(dst, post == PostLiteral::POST_MODE_UPDATE ? src : next, block_stride, mask,
                     site);
  if (post == PostLiteral::POST_MODE_UPDATE) src = next;
}

template <class T = DefaultType, DataCopyMode mode, class U>
void StoreAlign(T* dst, const U& src, uint32_t block_stride, const MaskReg& mask,
                npusim::Site site = {}) {
  npusim::step("store_strided", site, {}, {src, mask}, {}, npusim::in_ub(dst, block_stride));
}

template <class T = DefaultType, DataCopyMode mode, PostLiteral post, class U>
void StoreAlign(T*& dst, const U& src, uint32_t block_stride, uint32_t repeat_stride,
                const MaskReg& mask, npusim::Site site = {}) {
  T* next = dst + repeat_stride * npusim::BLOCK_BYTES / sizeof(T);
  StoreAlign<T, mode>(post == PostLiteral::POST_MODE_UPDATE ? dst : next, src, block_stride, mask,
                      site);
  if (post == PostLiteral::POST_MODE_UPDATE) dst = next;
}

// Masks.

template <class T, MaskDist dist = MaskDist::DIST_NORM>
void LoadAlign(MaskReg& mask, T* src, AddrReg offset, npusim::Site site = {}) {
  npusim::load_mask<dist>(site, mask, src, offset.bytes);
}

template <class T, MaskDist dist = MaskDist::DIST_NORM>
void LoadAlign(MaskReg& mask, T* src, npusim::Site site = {}) {
  LoadAlign<T, dist>(mask, src, AddrReg{}, site);
}

template <class T, PostLiteral post, MaskDist dist = MaskDist::DIST_NORM>
void LoadAlign(MaskReg& mask, T*& src, int32_t stride_bytes, npusim::Site site = {}) {
  npusim::load_mask<dist>(site, mask, src, 0);
  npusim::post_update<post>(src, stride_bytes);
}

template <class T, MaskDist dist = MaskDist::DIST_NORM>
void StoreAlign(T* dst, const MaskReg& mask, AddrReg offset, npusim::Site site = {}) {
  npusim::store_mask(site, mask, dist == MaskDist::DIST_PACK ? 2 : 1,
                     npusim::in_ub(dst, 0, offset.bytes));
}

template <class T, MaskDist dist = MaskDist::DIST_NORM>
void StoreAlign(T* dst, const MaskReg& mask, npusim::Site site = {}) {
  StoreAlign<T, dist>(dst, mask, AddrReg{}, site);
}

template <class T, PostLiteral post, MaskDist dist = MaskDist::DIST_NORM>
void StoreAlign(T*& dst, const MaskReg& mask, int32_t stride_bytes, npusim::Site site = {}) {
  StoreAlign<T, dist>(dst, mask, site);
  npusim::post_update<post>(dst, stride_bytes);
}

template <class T>
void StoreUnAlign(T*& dst, const MaskReg& mask, UnalignRegForStore& spare, npusim::Site site = {}) {
  const npusim::Fields place = npusim::in_ub(dst, npusim::BLOCK_BYTES / sizeof(T));
  npusim::continue_store(site, spare, place);
  npusim::store_mask(site, mask, sizeof(T), place);
  npusim::post_update<PostLiteral::POST_MODE_UPDATE>(dst, place.count);
}

// Unaligned.

template <class T>
void LoadUnAlignPre(UnalignRegForLoad& spare, T* src, AddrReg offset = {}) {
  spare.blocks[0] = npusim::in_ub(src, 0, offset.bytes).address / npusim::BLOCK_BYTES;
}

template <class T = DefaultType, class U>
void LoadUnAlign(U& dst, UnalignRegForLoad& spare, T* src, npusim::Site site = {}) {
  npusim::load_unaligned(site, dst, spare, npusim::in_ub(src), 0);
}

template <class T = DefaultType, PostLiteral post = PostLiteral::POST_MODE_UPDATE, class U>
void LoadUnAlign(U& dst, UnalignRegForLoad& spare, T*& src, uint32_t stride,
                 npusim::Site site = {}) {
  npusim::load_unaligned(site, dst, spare, npusim::in_ub(src), stride * sizeof(T));
  npusim::post_update<post>(src, stride * sizeof(T));
}

template <class T = DefaultType, class U>
void LoadUnAlign(U& dst, UnalignRegForLoad& spare, T* src, AddrReg offset, uint32_t /*unused*/,
                 npusim::Site site = {}) {
  LoadUnAlignPre(spare, src, offset);  // The chip knows the stride, and so the next block.
  npusim::load_unaligned(site, dst, spare, npusim::in_ub(src, 0, offset.bytes), 0);
}

template <class T = DefaultType, class U>
void Load(U& dst, T* src, npusim::Site site = {}) {
  UnalignRegForLoad spare;
  LoadUnAlignPre(spare, src);
  LoadUnAlign(dst, spare, src, site);
}

template <class T = DefaultType, PostLiteral post = PostLiteral::POST_MODE_UPDATE, class U>
void StoreUnAlign(T*& dst, const U& src, UnalignRegForStore& spare, uint32_t count,
                  npusim::Site site = {}) {
  const npusim::Fields place = npusim::in_ub(dst, count * sizeof(T));
  npusim::continue_store(site, spare, place);
  npusim::store_unaligned(site, src, place);
  npusim::post_update<post>(dst, count * sizeof(T));
}

template <class T = DefaultType, PostLiteral post = PostLiteral::POST_MODE_UPDATE, class U>
void StoreUnAlign(T* dst, const U& src, UnalignRegForStore& spare, AddrReg offset,
                  npusim::Site site = {}) {
  npusim::store_unaligned(site, src, npusim::in_ub(dst, npusim::REGISTER_BYTES, offset.bytes));
  spare.end = npusim::in_ub(dst, 0, offset.bytes).address;
  spare.site = site;
}

template <class T = DefaultType, PostLiteral post = PostLiteral::POST_MODE_UPDATE, class U,
          class = npusim::Lane<U>>
void StoreUnAlign(T* dst, const U& src, UnalignRegForStore& spare, npusim::Site site = {}) {
  npusim::step("append", site, {}, {src, npusim::per_core<npusim::Squeezed>().filled}, {},
               npusim::in_ub(dst));
  spare.is_appending = true;
  spare.site = site;
}

template <class T>
void StoreUnAlignPost(T* /*dst*/, UnalignRegForStore& spare, AddrReg /*offset*/ = {}) {
  spare.end = 0;
  spare.is_appending = false;
}

template <class T, PostLiteral post = PostLiteral::POST_MODE_UPDATE>
void StoreUnAlignPost(T*& dst, UnalignRegForStore& spare, int32_t stride) {
  StoreUnAlignPost(dst, spare);
  dst += stride;
}

template <class T = DefaultType, class U>
void Store(T* dst, const U& src, uint32_t count = U::REG_NUM * npusim::REGISTER_BYTES / sizeof(T),
           npusim::Site site = {}) {
  npusim::store_unaligned(site, src, npusim::in_ub(dst, count * sizeof(T)));
}

// By index.

template <class To = DefaultType, class T, class Index = DefaultType, class U, class V>
void Gather(U& dst, T* base, const V& indices, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("gather", site, {dst}, {indices, mask}, {}, npusim::in_ub(base, sizeof(T)));
}

template <class T = DefaultType, class U, class V>
void GatherB(U& dst, T* base, const V& offsets, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("gather_blocks", site, {dst}, {offsets, mask}, {}, npusim::in_ub(base));
}

template <class T = DefaultType, class Index = DefaultType, class U, class V>
void Scatter(T* base, const U& src, const V& indices, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("scatter", site, {}, {src, indices, mask}, {}, npusim::in_ub(base, sizeof(T)));
}

}  // namespace AscendC::Reg

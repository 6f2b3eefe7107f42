// A list of tensors in GM: the offset of its pointers, each tensor's shape, and then the pointers.
#pragma once

#include "npusim/api/tensors.h"

namespace AscendC {

template <class T>
class TensorDesc {
 public:
  void SetShapeAddr(uint64_t* shape) { shape_ = shape; }
  uint64_t GetDim() const { return dims_; }
  uint64_t GetIndex() const { return index_; }
  uint64_t GetShape(uint32_t axis) const { return shape_[axis]; }
  T* GetDataPtr() const { return data_; }
  GlobalTensor<T> GetDataObj() const {
    uint64_t size = 1;
    for (uint32_t axis = 0; axis < dims_; ++axis) size *= shape_[axis];
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(data_, size);
    return tensor;
  }

 private:
  friend class ListTensorDesc;
  uint32_t dims_ = 0;
  uint32_t index_ = 0;
  uint64_t* shape_ = nullptr;
  T* data_ = nullptr;
};

class ListTensorDesc {
 public:
  ListTensorDesc() = default;
  ListTensorDesc(const void* list, uint32_t /*bytes*/ = ~0U, uint32_t /*count*/ = ~0U) {
    Init(list);
  }
  void Init(const void* list, uint32_t /*bytes*/ = ~0U, uint32_t /*count*/ = ~0U) {
    words_.SetGlobalBuffer(static_cast<const uint64_t*>(list));
  }

  uint32_t GetSize(npusim::Site site = {}) const {
    uint32_t count = 0;
    for (uint64_t at = 1, end = pointers(site); at < end; at = after(at, site)) ++count;
    return count;
  }

  template <class T>
  T* GetDataPtr(uint32_t index, npusim::Site site = {}) const {
    return reinterpret_cast<T*>(words_.GetValue(pointers(site) + index, site));
  }

  template <class T>
  void GetDesc(TensorDesc<T>& desc, uint32_t index, npusim::Site site = {}) const {
    uint64_t at = 1;
    for (uint32_t skipped = 0; skipped < index; ++skipped) at = after(at, site);
    const uint64_t heading = words_.GetValue(at, site);
    desc.dims_ = static_cast<uint32_t>(heading);
    desc.index_ = heading >> 32U;
    for (uint32_t axis = 0; axis < desc.dims_; ++axis) {
      desc.shape_[axis] = words_.GetValue(at + 1 + axis, site);
    }
    desc.data_ = GetDataPtr<T>(index, site);
  }

 private:
  uint64_t pointers(npusim::Site site) const { return words_.GetValue(0, site) / sizeof(uint64_t); }
  uint64_t after(uint64_t heading, npusim::Site site) const {
    return heading + 1 + static_cast<uint32_t>(words_.GetValue(heading, site));
  }

  GlobalTensor<uint64_t> words_;
};

}  // namespace AscendC

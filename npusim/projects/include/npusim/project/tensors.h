// What a project's host code is told about its tensors and attributes.
#pragma once

#include <initializer_list>

#include "graph/types.h"

namespace gert {

class Shape {
 public:
  static constexpr size_t kMaxDimNum = 25;
  static constexpr int64_t kInvalidDimValue = INT64_MIN;

  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) {
    for (const int64_t dim : dims) AppendDim(dim);
  }

  size_t GetDimNum() const { return count_; }
  void SetDimNum(size_t count) {
    count_ = count < kMaxDimNum ? count : kMaxDimNum;
    npusim_is_blank = false;
  }
  bool IsScalar() const { return count_ == 0; }
  void SetScalar() { SetDimNum(0); }
  int64_t GetDim(size_t axis) const { return axis < kMaxDimNum ? dims_[axis] : kInvalidDimValue; }
  const int64_t& operator[](size_t axis) const { return dims_[axis]; }
  int64_t& operator[](size_t axis) { return dims_[axis]; }

  void SetDim(size_t axis, int64_t size) {
    if (axis >= kMaxDimNum) return;
    dims_[axis] = size;
    if (axis >= count_) SetDimNum(axis + 1);
  }

  Shape& AppendDim(int64_t size) {
    SetDim(count_, size);
    return *this;
  }

  int64_t GetShapeSize() const {
    int64_t size = 1;
    for (size_t axis = 0; axis < count_; ++axis) size *= dims_[axis];
    return size;
  }

  bool operator==(const Shape& other) const {
    return count_ == other.count_ && __builtin_memcmp(dims_, other.dims_, 8 * count_) == 0;
  }
  bool operator!=(const Shape& other) const { return !(*this == other); }

  bool npusim_is_blank = false;  // An output's, until the inference writes it.

 private:
  size_t count_ = 0;
  int64_t dims_[kMaxDimNum] = {};
};

// A tensor is stored as it was given, so the contexts fill both of these alike.
class StorageShape {
 public:
  StorageShape() = default;
  StorageShape(std::initializer_list<int64_t> origin, std::initializer_list<int64_t> storage)
      : origin_(origin), storage_(storage) {}

  const Shape& GetShape() const { return origin_; }
  const Shape& GetOriginShape() const { return origin_; }
  const Shape& GetStorageShape() const { return storage_; }
  Shape& MutableOriginShape() { return origin_; }
  Shape& MutableStorageShape() { return storage_; }

  bool operator==(const StorageShape& other) const {
    return origin_ == other.origin_ && storage_ == other.storage_;
  }
  bool operator!=(const StorageShape& other) const { return !(*this == other); }

 private:
  Shape origin_, storage_;
};

struct StorageFormat {
  ge::Format format = ge::FORMAT_ND;

  ge::Format GetOriginFormat() const { return format; }
  ge::Format GetStorageFormat() const { return format; }
};

struct CompileTimeTensorDesc {
  ge::DataType dtype = ge::DT_UNDEFINED;
  StorageFormat format;

  ge::DataType GetDataType() const { return dtype; }
  const StorageFormat& GetFormat() const { return format; }
  ge::Format GetOriginFormat() const { return format.format; }
  ge::Format GetStorageFormat() const { return format.format; }
};

struct Tensor : CompileTimeTensorDesc {
  const char* name = "";
  StorageShape shape;
  const void* values = nullptr;

  const StorageShape& GetShape() const { return shape; }
  const Shape& GetOriginShape() const { return shape.GetOriginShape(); }
  const Shape& GetStorageShape() const { return shape.GetStorageShape(); }
  int64_t GetShapeSize() const { return GetStorageShape().GetShapeSize(); }
  size_t GetSize() const { return ge::GetSizeInBytes(GetShapeSize(), dtype); }

  // Null unless the definition says that the host code depends on the values.
  const void* GetAddr() const;
  template <class T>
  const T* GetData() const {
    return static_cast<const T*>(GetAddr());
  }
};

struct ContinuousVector {
  size_t size = 0;
  const void* elements = nullptr;

  size_t GetSize() const { return size; }
  size_t GetCapacity() const { return size; }
  const void* GetData() const { return elements; }
};

template <class T>
struct TypedContinuousVector : ContinuousVector {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  const T* GetData() const { return static_cast<const T*>(elements); }
};

struct ContinuousVectorVector : ContinuousVector {
  const ContinuousVector* Get(size_t at) const {
    return at < size ? static_cast<const ContinuousVector*>(elements) + at : nullptr;
  }
};

// Attributes go by their place in the definition.
struct RuntimeAttrs {
  size_t count = 0;
  const void* const* values = nullptr;

  size_t GetAttrNum() const { return count; }
  template <class T>
  const T* GetAttrPointer(size_t at) const {
    return at < count ? static_cast<const T*>(values[at]) : nullptr;
  }
  const int64_t* GetInt(size_t at) const { return GetAttrPointer<int64_t>(at); }
  const float* GetFloat(size_t at) const { return GetAttrPointer<float>(at); }
  const bool* GetBool(size_t at) const { return GetAttrPointer<bool>(at); }
  const char* GetStr(size_t at) const { return GetAttrPointer<char>(at); }
  auto GetListInt(size_t at) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(at); }
  auto GetListFloat(size_t at) const { return GetAttrPointer<TypedContinuousVector<float>>(at); }
  auto GetListListInt(size_t at) const { return GetAttrPointer<ContinuousVectorVector>(at); }
};

template <class T>
class Range {
 public:
  T* GetMin() const { return least_; }
  T* GetMax() const { return most_; }
  void SetMin(T* least) { least_ = least; }
  void SetMax(T* most) { most_ = most; }

 private:
  T* least_ = nullptr;
  T* most_ = nullptr;
};

}  // namespace gert

// What inference and tiling functions are given. A process serves one call, so there is one node.
#pragma once

#include "graph/tensor.h"
#include "npusim/entry.h"
#include "npusim/project/tensors.h"
#include "tiling/platform/platform_ascendc.h"

namespace npusim {

// Prints the fields of one kind of tiling data.
using Describer = void (*)();

template <class T>
void describe_struct() {
  describe<T>();
}

bool add_struct(const char* owner, Describer describer);
// Says which struct the tiling data is.
void use_struct(Describer describer);

// Set before main, so a project's definition lists its structs before any tiling function runs.
template <class T>
inline const bool is_listed = add_struct("", describe_struct<T>);

}  // namespace npusim

namespace gert {

// Where the tensors of one declared input or output lie among all of them.
struct AnchorInstanceInfo {
  size_t first = 0;
  size_t count = 0;

  size_t GetInstanceStart() const { return first; }
  size_t GetInstanceNum() const { return count; }
};

// A plain index counts the tensors that are there. "Required", "Optional" and "Dynamic" take the
// place in the definition. Each gives null for a tensor that is not there.
class ExtendedKernelContext {
 public:
  const char* GetNodeName() const;
  const char* GetNodeType() const { return GetNodeName(); }
  const RuntimeAttrs* GetAttrs() const;
  const ExtendedKernelContext* GetComputeNodeInfo() const { return this; }
  fe::PlatFormInfos* GetPlatformInfo() const;

  size_t GetInputsNum() const;
  size_t GetOutputsNum() const;
  size_t GetIrInputsNum() const;
  size_t GetComputeNodeInputNum() const { return GetInputsNum(); }
  size_t GetComputeNodeOutputNum() const { return GetOutputsNum(); }
  const AnchorInstanceInfo* GetIrInputInstanceInfo(size_t place) const;
  const AnchorInstanceInfo* GetIrOutputInstanceInfo(size_t place) const;
  auto GetInputInstanceInfo(size_t place) const { return GetIrInputInstanceInfo(place); }
  auto GetOutputInstanceInfo(size_t place) const { return GetIrOutputInstanceInfo(place); }

  const Tensor* GetInputTensor(size_t index) const;
  const Tensor* GetDynamicInputTensor(size_t place, size_t index) const;
  auto GetRequiredInputTensor(size_t place) const { return GetDynamicInputTensor(place, 0); }
  auto GetOptionalInputTensor(size_t place) const { return GetDynamicInputTensor(place, 0); }

  const CompileTimeTensorDesc* GetInputDesc(size_t index) const { return GetInputTensor(index); }
  const CompileTimeTensorDesc* GetOutputDesc(size_t index) const { return output(index); }
  const CompileTimeTensorDesc* GetDynamicInputDesc(size_t place, size_t index) const {
    return GetDynamicInputTensor(place, index);
  }
  auto GetRequiredInputDesc(size_t place) const { return GetDynamicInputDesc(place, 0); }
  auto GetOptionalInputDesc(size_t place) const { return GetDynamicInputDesc(place, 0); }

 protected:
  static Tensor* output(size_t index);
};

class InferShapeContext : public ExtendedKernelContext {
 public:
  const Shape* GetInputShape(size_t index) const { return shape(GetInputTensor(index)); }
  const Shape* GetDynamicInputShape(size_t place, size_t index) const {
    return shape(GetDynamicInputTensor(place, index));
  }
  const Shape* GetRequiredInputShape(size_t place) const { return GetDynamicInputShape(place, 0); }
  const Shape* GetOptionalInputShape(size_t place) const { return GetDynamicInputShape(place, 0); }
  Shape* GetOutputShape(size_t index);

 private:
  static const Shape* shape(const Tensor* it) { return it ? &it->GetOriginShape() : nullptr; }
};

class InferDataTypeContext : public ExtendedKernelContext {
 public:
  ge::DataType GetInputDataType(size_t index) const { return dtype(GetInputTensor(index)); }
  ge::DataType GetOutputDataType(size_t index) const { return dtype(output(index)); }
  ge::DataType GetDynamicInputDataType(size_t place, size_t index) const {
    return dtype(GetDynamicInputTensor(place, index));
  }
  auto GetRequiredInputDataType(size_t place) const { return GetDynamicInputDataType(place, 0); }
  auto GetOptionalInputDataType(size_t place) const { return GetDynamicInputDataType(place, 0); }
  ge::graphStatus SetOutputDataType(size_t index, ge::DataType type);

 private:
  static ge::DataType dtype(const Tensor* it) { return it ? it->dtype : ge::DT_UNDEFINED; }
};

// Shapes are always known here, so a function that takes this is compiled but never called.
class InferShapeRangeContext : public ExtendedKernelContext {
 public:
  static const Range<Shape>* GetInputShapeRange(size_t /*index*/) { return nullptr; }
  static Range<Shape>* GetOutputShapeRange(size_t /*index*/) { return nullptr; }
};

class TilingParseContext : public ExtendedKernelContext {
 public:
  static const char* GetCompiledJson() { return "{}"; }
  template <class T>
  T* GetCompiledInfo() const {
    return static_cast<T*>(compiled);
  }

  void* compiled = nullptr;
};

class TilingData {
 public:
  size_t GetCapacity() const { return sizeof bytes_; }
  size_t GetDataSize() const { return size_; }
  void SetDataSize(size_t size) { size_ = size; }
  void* GetData() { return bytes_; }
  const void* GetData() const { return bytes_; }

  template <class T>
  ge::graphStatus Append(const T* values, size_t count) {
    if (count * sizeof(T) > sizeof bytes_ - size_) return ge::GRAPH_FAILED;
    __builtin_memcpy(bytes_ + size_, values, count * sizeof(T));
    size_ += count * sizeof(T);
    return ge::GRAPH_SUCCESS;
  }
  template <class T>
  ge::graphStatus Append(const T& value) {
    return Append(&value, 1);
  }

 private:
  size_t size_ = 0;
  alignas(16) uint8_t bytes_[1U << 18U] = {};
};

class TilingContext : public ExtendedKernelContext {
 public:
  const StorageShape* GetInputShape(size_t index) const { return shape(GetInputTensor(index)); }
  const StorageShape* GetOutputShape(size_t index) const { return shape(output(index)); }
  const StorageShape* GetDynamicInputShape(size_t place, size_t index) const {
    return shape(GetDynamicInputTensor(place, index));
  }
  auto GetRequiredInputShape(size_t place) const { return GetDynamicInputShape(place, 0); }
  auto GetOptionalInputShape(size_t place) const { return GetDynamicInputShape(place, 0); }

  template <class T = void>
  const T* GetCompileInfo() const {
    return static_cast<const T*>(compiled);
  }

  TilingData* GetRawTilingData() { return &data; }
  template <class T>
  T* GetTilingData() {
    if (!npusim::is_listed<T> || sizeof(T) > data.GetCapacity()) return nullptr;
    npusim::use_struct(npusim::describe_struct<T>);
    data.SetDataSize(sizeof(T));
    return static_cast<T*>(data.GetData());
  }

  uint32_t GetBlockDim() const { return blocks; }
  uint32_t GetSimdNumBlocks() const { return blocks; }
  uint64_t GetTilingKey() const { return key; }
  size_t GetWorkspaceNum() const { return workspaces; }
  static int32_t GetDeterministic() { return 0; }

  ge::graphStatus SetBlockDim(uint32_t count) { return set(blocks, count); }
  ge::graphStatus SetSimdNumBlocks(uint32_t count) { return set(blocks, count); }
  ge::graphStatus SetTilingKey(uint64_t value) { return set(key, value); }
  size_t* GetWorkspaceSizes(size_t count) {
    workspaces = count;
    return count <= MOST_WORKSPACES ? workspace_bytes : nullptr;
  }

  // A launch has the device to itself, and an output's InitValue always holds.
  static ge::graphStatus SetScheduleMode(uint32_t /*mode*/) { return ge::GRAPH_SUCCESS; }
  static ge::graphStatus SetNeedAtomic(bool /*needed*/) { return ge::GRAPH_SUCCESS; }
  static ge::graphStatus SetLocalMemorySize(uint32_t /*bytes*/) { return ge::GRAPH_SUCCESS; }

  static constexpr size_t MOST_WORKSPACES = 16;
  void* compiled = nullptr;
  uint32_t blocks = 0;
  uint64_t key = 0;
  size_t workspaces = 0;
  size_t workspace_bytes[MOST_WORKSPACES] = {};
  TilingData data;

 private:
  static const StorageShape* shape(const Tensor* it) { return it ? &it->shape : nullptr; }

  template <class T>
  static ge::graphStatus set(T& member, T value) {
    member = value;
    return ge::GRAPH_SUCCESS;
  }
};

}  // namespace gert

// The chip's file of figures, which PlatformAscendC reads for the host code.
class fe::PlatFormInfos {
 public:
  static uint32_t GetCoreNum() { return npusim::chip().vector_cores; }
  template <class... Arguments>
  static bool GetPlatformRes(const Arguments&... /*arguments*/) {
    return false;
  }
};

// Registers an operator's inference and tiling functions.
#pragma once

#include "npusim/project/contexts.h"
#include "securec.h"

#define NPUSIM_JOINED_(first, second) first##second
#define NPUSIM_JOINED(first, second) NPUSIM_JOINED_(first, second)
#define NPUSIM_UNIQUE_NAME NPUSIM_JOINED(npusim_registered_, __COUNTER__)

#define IMPL_OP(type) static auto& NPUSIM_UNIQUE_NAME = ::gert::OpImplRegisterV2::of(#type)
#define IMPL_OP_OPTILING IMPL_OP
#define IMPL_OP_INFERSHAPE IMPL_OP
#define IMPL_OP_INFERDATATYPE IMPL_OP
#define DEVICE_IMPL_OP_OPTILING IMPL_OP

namespace gert {

enum class TilingPlacement : uint8_t { TILING_ON_HOST, TILING_ON_AICPU };

class OpImplRegisterV2 {
 public:
  using InferShapeKernelFunc = ge::graphStatus (*)(InferShapeContext*);
  using InferShapeRangeKernelFunc = ge::graphStatus (*)(InferShapeRangeContext*);
  using InferDataTypeKernelFunc = ge::graphStatus (*)(InferDataTypeContext*);
  using TilingKernelFunc = ge::graphStatus (*)(TilingContext*);
  using TilingParseFunc = ge::graphStatus (*)(TilingParseContext*);

  static OpImplRegisterV2& of(const char* type);

  OpImplRegisterV2& InferShape(InferShapeKernelFunc it) { return set(infer_shapes, it); }
  OpImplRegisterV2& InferDataType(InferDataTypeKernelFunc it) { return set(infer_dtypes, it); }
  OpImplRegisterV2& InferShapeRange(InferShapeRangeKernelFunc /*function*/) { return *this; }
  OpImplRegisterV2& InferOutDataTypeSameWithFirstInput() { return *this; }
  OpImplRegisterV2& Tiling(TilingKernelFunc it, size_t /*bytes*/ = 0) { return set(tile, it); }

  template <class Compiled>
  OpImplRegisterV2& TilingParse(TilingParseFunc function) {
    create_compiled = []() -> void* { return new Compiled(); };
    return set(parse, function);
  }

  OpImplRegisterV2& InputsDataDependency(std::initializer_list<int32_t> places) {
    for (const int32_t place : places) read_inputs |= 1ULL << (place & 63);
    return *this;
  }
  OpImplRegisterV2& TilingInputsDataDependency(std::initializer_list<int32_t> places,
                                               std::initializer_list<TilingPlacement> /*on*/ = {}) {
    return InputsDataDependency(places);
  }

  InferShapeKernelFunc infer_shapes = nullptr;
  InferDataTypeKernelFunc infer_dtypes = nullptr;
  TilingKernelFunc tile = nullptr;
  TilingParseFunc parse = nullptr;
  void* (*create_compiled)() = nullptr;
  uint64_t read_inputs = 0;  // A bit for each place in the definition.

 private:
  template <class T>
  OpImplRegisterV2& set(T& member, T value) {
    member = value;
    return *this;
  }
};

}  // namespace gert

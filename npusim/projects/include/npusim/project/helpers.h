// The toolkit's helpers for inference and tiling.
#pragma once

#include <vector>

#include "npusim/builtins.h"
#include "npusim/project/arithmetic.h"
#include "npusim/project/type_utils.h"

#define OPBASE_API

namespace Ops::Base {

using fp16_t = ::half;
using bfloat16 = ::bfloat16_t;

inline uint32_t GetAivCoreNum(const void* /*context*/) { return npusim::chip().vector_cores; }
inline uint32_t GetAicCoreNum(const void* /*context*/) { return npusim::chip().cube_cores; }
inline uint32_t GetUbSize(const void* /*context*/) {
  return npusim::chip().reported_bytes[static_cast<int>(npusim::Memory::UB)];
}
inline bool IsRegbaseSocVersion(const void* /*context*/) {
  return npusim::chip().architecture == static_cast<int>(NpuArch::DAV_3510);
}

const gert::Shape& EnsureNotScalar(const gert::Shape& shape);
bool IsUnknownShape(const gert::Shape& shape);
void SetUnknownShape(int64_t rank, gert::Shape& shape);
inline void SetUnknownRank(gert::Shape& shape) { shape = {ge::UNKNOWN_DIM_NUM}; }
inline bool IsUnknownRank(const gert::Shape& shape) {
  return shape == gert::Shape{ge::UNKNOWN_DIM_NUM};
}

// The values of an input of whole numbers, as the sizes of a shape.
bool GetConstIntToShape(const gert::ExtendedKernelContext* context, size_t index,
                        gert::Shape& values);

template <class T>
bool GetConstInt(const gert::ExtendedKernelContext* context, size_t index, T& value) {
  gert::Shape values;
  if (!GetConstIntToShape(context, index, values) || values.IsScalar()) return false;
  value = static_cast<T>(values[0]);
  return true;
}

template <class T>
void GetValueToShape(const gert::Tensor* tensor, gert::Shape& shape) {
  shape.SetScalar();
  for (int64_t at = 0; at < tensor->GetShapeSize(); ++at) shape.AppendDim(tensor->GetData<T>()[at]);
}

bool BroadcastShape(const gert::Shape* first, const gert::Shape* second, gert::Shape* result);
bool BroadcastShape(const std::vector<const gert::Shape*>& shapes, gert::Shape* result);
bool reduce_shape(const gert::Shape& shape, const gert::Shape& axes, bool keeps,
                  gert::Shape& result);

template <class T>
ge::graphStatus reduce_dims(const gert::Shape* shape, const T* axes, int32_t count, bool keeps,
                            gert::Shape* result) {
  gert::Shape listed;
  for (int32_t at = 0; at < count; ++at) listed.AppendDim(axes[at]);
  return reduce_shape(*shape, listed, keeps, *result) ? ge::GRAPH_SUCCESS : ge::GRAPH_FAILED;
}

template <class T>
auto ReduceDimsWithKeepDims(const gert::Shape* shape, const T* axes, int32_t count,
                            gert::Shape* result) {
  return reduce_dims(shape, axes, count, true, result);
}

template <class T>
auto ReduceDimsWithoutKeepDims(const gert::Shape* shape, const T* axes, int32_t count,
                               gert::Shape* result) {
  return reduce_dims(shape, axes, count, false, result);
}

// Every output has the shape that the inputs broadcast to.
ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context);
ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context);
// The second input lists the axes, and the first attribute says whether to keep them.
ge::graphStatus InferShape4Reduce(gert::InferShapeContext* context);

}  // namespace Ops::Base

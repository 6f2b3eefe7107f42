// The toolkit's helpers, and the encoding of template keys.
#include "npusim/project/helpers.h"

#include <algorithm>

#include "npusim/project/template_keys.h"
#include "serving.h"

namespace npusim {
namespace {

uint64_t place_in(const KeyPart& part, uint64_t value) {
  for (uint64_t place = 0;; ++place) {
    const uint64_t listed = part.listed(place);
    if (listed == INVALID_TILING_KEY) return listed;
    if (listed == value || listed == KeyPart::ANY) return place;
  }
}

bool is_of_variant(KeyParts variant, KeyParts parts, const KeyNumber* value) {
  for (const KeyPart& part : parts) {
    for (const KeyPart& chosen : variant) {
      const bool is_same = strcmp(chosen.name, part.name) == 0;
      if (is_same && place_in(chosen, value->value) == INVALID_TILING_KEY) return false;
    }
    ++value;
  }
  return true;
}

}  // namespace

uint64_t encode_key(KeyParts parts, std::initializer_list<KeyParts> variants,
                    std::initializer_list<KeyNumber> values, Site site) {
  if (values.size() != parts.size()) {
    log('E', site, "the key has %zu parameters, but %zu values are given", parts.size(),
        values.size());
    return INVALID_TILING_KEY;
  }
  uint64_t key = 0;
  int shift = 0;
  std::string text;
  const KeyNumber* next = values.begin();
  for (const KeyPart& part : parts) {
    const uint64_t value = (next++)->value;
    text += (text.empty() ? "" : ", ") + std::string(part.name) + " = " + std::to_string(value);
    const uint64_t place = place_in(part, value);
    if (place == INVALID_TILING_KEY) {
      log('E', site, "ASCENDC_TPL_ARGS_DECL does not list %lu for %s", value, part.name);
      return INVALID_TILING_KEY;
    }
    key |= (part.is_numbered ? place : value) << shift;
    shift += part.bits;
  }
  for (const KeyParts variant : variants) {
    if (is_of_variant(variant, parts, values.begin())) return key;
  }
  log('E', site, "ASCENDC_TPL_SEL has no variant with %s", text.c_str());
  return INVALID_TILING_KEY;
}

}  // namespace npusim

namespace Ops::Base {

std::string ToString(ge::DataType type) { return std::string("DT_") + npusim::dtype_name(type); }

std::string ToString(const gert::Shape& shape) {
  std::string text;
  for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) {
    text += (axis == 0 ? "" : ", ") + std::to_string(shape[axis]);
  }
  return "[" + text + "]";
}

const gert::Shape& EnsureNotScalar(const gert::Shape& shape) {
  static const gert::Shape ONE = {1};
  return shape.IsScalar() ? ONE : shape;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

bool IsUnknownShape(const gert::Shape& shape) {
  return std::count(&shape[0], &shape[0] + shape.GetDimNum(), ge::UNKNOWN_DIM) != 0;
}

void SetUnknownShape(int64_t rank, gert::Shape& shape) {
  shape.SetScalar();
  for (int64_t axis = 0; axis < rank; ++axis) shape.AppendDim(ge::UNKNOWN_DIM);
}

bool GetConstIntToShape(const gert::ExtendedKernelContext* context, size_t index,
                        gert::Shape& values) {
  const gert::Tensor* tensor = context->GetInputTensor(index);
  if (tensor == nullptr || tensor->GetAddr() == nullptr) return false;
  if (tensor->dtype == ge::DT_INT32 || tensor->dtype == ge::DT_UINT32) {
    GetValueToShape<int32_t>(tensor, values);
  } else if (tensor->dtype == ge::DT_INT64 || tensor->dtype == ge::DT_UINT64) {
    GetValueToShape<int64_t>(tensor, values);
  } else {
    return false;
  }
  return true;
}

bool BroadcastShape(const gert::Shape* first, const gert::Shape* second, gert::Shape* result) {
  if (first->GetDimNum() < second->GetDimNum()) std::swap(first, second);
  gert::Shape both = *first;
  for (size_t axis = 0; axis < second->GetDimNum(); ++axis) {
    int64_t& size = both[axis + first->GetDimNum() - second->GetDimNum()];
    const int64_t other = second->GetDim(axis);
    if (size != other && size != 1 && other != 1) {
      OP_LOGE("", "the shapes %s and %s do not broadcast", ToString(*first).c_str(),
              ToString(*second).c_str());
      return false;
    }
    if (size == 1) size = other;
  }
  *result = both;
  return true;
}

bool BroadcastShape(const std::vector<const gert::Shape*>& shapes, gert::Shape* result) {
  gert::Shape all;
  for (const gert::Shape* shape : shapes) {
    if (!BroadcastShape(&all, shape, &all)) return false;
  }
  *result = all;
  return true;
}

bool reduce_shape(const gert::Shape& shape, const gert::Shape& axes, bool keeps,
                  gert::Shape& result) {
  const auto rank = static_cast<int64_t>(EnsureNotScalar(shape).GetDimNum());
  std::vector<bool> is_reduced(rank, axes.IsScalar());
  for (size_t at = 0; at < axes.GetDimNum(); ++at) {
    OP_CHECK_IF(axes[at] < -rank || axes[at] >= rank,
                OP_LOGE("", "the shape %s has no axis %ld", ToString(shape).c_str(), axes[at]),
                return false);
    is_reduced[(axes[at] + rank) % rank] = true;
  }
  result.SetScalar();
  for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) {
    if (keeps || !is_reduced[axis]) result.AppendDim(is_reduced[axis] ? 1 : shape[axis]);
  }
  return true;
}

ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context) {
  gert::Shape shape;
  for (size_t at = 0; at < context->GetInputsNum(); ++at) {
    if (!BroadcastShape(&shape, context->GetInputShape(at), &shape)) return ge::GRAPH_FAILED;
  }
  for (size_t at = 0; at < context->GetOutputsNum(); ++at) *context->GetOutputShape(at) = shape;
  return ge::GRAPH_SUCCESS;
}

ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context) {
  return InferShape4Broadcast(context);
}

ge::graphStatus InferShape4Reduce(gert::InferShapeContext* context) {
  gert::Shape axes;
  const bool* keeps = context->GetAttrs()->GetBool(0);
  const bool is_done = GetConstIntToShape(context, 1, axes) &&
                       reduce_shape(*context->GetInputShape(0), axes, keeps != nullptr && *keeps,
                                    *context->GetOutputShape(0));
  return is_done ? ge::GRAPH_SUCCESS : ge::GRAPH_FAILED;
}

}  // namespace Ops::Base

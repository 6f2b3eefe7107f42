// A project's host program: `host STEP REQUEST REPLY LOG` takes one step. See projects/host.py.
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <deque>

#include "npusim/project/log.h"
#include "serving.h"
#include "wire.h"

namespace npusim {
namespace {

constexpr size_t MOST_OUTPUTS = 1 << 16;

struct Side {
  std::deque<gert::Tensor> tensors;
  std::vector<gert::AnchorInstanceInfo> places;
};

struct Node {
  const char* type = "";
  Side inputs, outputs;
  // The last output is a list, as long as the inference makes it.
  bool is_open = false;
  std::vector<const void*> attribute_values;
  gert::RuntimeAttrs attributes;
  Describer data_struct = nullptr;
} node;

class Reader {
 public:
  explicit Reader(const char* path) : file_(fopen(path, "rb")) {}

  void read_node() {
    node.type = static_cast<const char*>(bytes());
    read_side(node.inputs);
    read_side(node.outputs);
    node.is_open = word() != 0;
    for (int64_t left = word(); left > 0; --left) node.attribute_values.push_back(value());
    node.attributes = {node.attribute_values.size(), node.attribute_values.data()};
  }

 private:
  int64_t word() {
    int64_t value = 0;
    if (fread(&value, sizeof value, 1, file_) != 1) abort();
    return value;
  }

  // A zero follows them, as a string needs. A negative length stands for null.
  const void* bytes() {
    const int64_t length = word();
    if (length < 0) return nullptr;
    void* copy = calloc(length + sizeof(int64_t), 1);
    if (length > 0 && fread(copy, length, 1, file_) != 1) abort();
    return copy;
  }

  // How deep in lists it is, and then the lengths and the bytes.
  const void* value() {
    const int64_t depth = word();
    if (depth == 0) return bytes();
    const auto length = static_cast<size_t>(word());
    if (depth == 1) return new gert::ContinuousVector{length, bytes()};
    auto* rows = new gert::ContinuousVector[length];
    for (size_t at = 0; at < length; ++at)
      rows[at] = *static_cast<const gert::ContinuousVector*>(value());
    return new gert::ContinuousVector{length, rows};
  }

  void read_side(Side& side) {
    for (int64_t places = word(); places > 0; --places) {
      side.places.push_back({side.tensors.size(), static_cast<size_t>(word())});
      for (size_t at = 0; at < side.places.back().count; ++at)
        read_tensor(side.tensors.emplace_back());
    }
  }

  void read_tensor(gert::Tensor& tensor) {
    tensor.name = static_cast<const char*>(bytes());
    tensor.dtype = static_cast<ge::DataType>(word());
    tensor.format.format = static_cast<ge::Format>(word());
    for (int64_t rank = word(); rank > 0; --rank)
      tensor.shape.MutableOriginShape().AppendDim(word());
    tensor.shape.MutableStorageShape() = tensor.GetOriginShape();
    tensor.values = bytes();
  }

  FILE* file_;
};

const char* reply_path;

// The project's code has had standard output for its log until now.
void start_reply() {
  if (freopen(reply_path, "w", stdout) == nullptr) abort();
}

gert::Tensor blank_output() {
  gert::Tensor tensor;
  tensor.shape.MutableOriginShape().npusim_is_blank = true;
  return tensor;
}

void print_inferred(ge::graphStatus status) {
  start_reply();
  print(R"({"status": %u, "outputs": [)", status);
  for (size_t at = 0; at < node.outputs.tensors.size(); ++at) {
    const gert::Tensor& tensor = node.outputs.tensors[at];
    const gert::Shape& inferred = tensor.GetOriginShape();
    const std::string shape = inferred.npusim_is_blank ? "null" : Ops::Base::ToString(inferred);
    print(R"(%s[%s, "%s"])", at == 0 ? "" : ",", shape.c_str(), dtype_name(tensor.dtype));
  }
  print("]}");
}

template <class Context>
void infer(ge::graphStatus (*function)(Context*)) {
  for (gert::Tensor& tensor : node.outputs.tensors) tensor.shape = blank_output().shape;
  Context context;
  print_inferred(function == nullptr ? ge::GRAPH_SUCCESS : function(&context));
}

void tile(const gert::OpImplRegisterV2& functions) {
  static gert::TilingContext context;
  ge::graphStatus status = ge::GRAPH_SUCCESS;
  if (functions.parse != nullptr) {
    gert::TilingParseContext parsing;
    context.compiled = parsing.compiled = functions.create_compiled();
    status = functions.parse(&parsing);
  }
  if (functions.tile == nullptr) {
    log('E', {"", 0}, "no SetTiling or IMPL_OP_OPTILING(%s) is built for this chip", node.type);
    status = ge::GRAPH_FAILED;
  }
  if (status == ge::GRAPH_SUCCESS) status = functions.tile(&context);
  start_reply();
  print(R"({"status": %u, "blocks": %u, "key": %lu, "workspace_bytes": %zu, "data": ")", status,
        context.blocks, context.key, context.workspace_bytes[0]);
  const auto* data = static_cast<const uint8_t*>(context.data.GetData());
  for (size_t at = 0; at < std::min(context.data.GetDataSize(), context.data.GetCapacity()); ++at)
    print("%02x", data[at]);
  print(R"(", "structs": )");
  print_structs();
  if (node.data_struct != nullptr) {
    print(R"(, "struct": )");
    node.data_struct();
  }
  print("}");
}

void print_project() {
  start_reply();
  print(R"({"definitions": )");
  print_definitions();
  print(R"(, "structs": )");
  print_structs();
  print("}");
}

template <class List>
auto* element(List& list, size_t at) {
  return at < list.size() ? &list[at] : nullptr;
}

}  // namespace

void use_struct(Describer describer) { node.data_struct = describer; }

// The separators of ASCII set it apart from what the project prints.
// NOLINTNEXTLINE(modernize-avoid-variadic-functions): projects give it printf's formats.
void log(char level, Site site, const char* format, ...) {
  print("\x1e%c\x1f%s\x1f%d\x1f", level, site.file, site.line);
  va_list arguments;
  va_start(arguments, format);
  vprintf(format, arguments);
  va_end(arguments);
  print("\x1e");
}

}  // namespace npusim

namespace gert {

using npusim::element;
using npusim::node;

const void* Tensor::GetAddr() const {
  if (values == nullptr) {
    npusim::log(
        'W', {"", 0},
        "the values of %s are null here, since no ValueDepend or InputsDataDependency names it",
        name);
  }
  return values;
}

const char* ExtendedKernelContext::GetNodeName() const { return node.type; }
const RuntimeAttrs* ExtendedKernelContext::GetAttrs() const { return &node.attributes; }
size_t ExtendedKernelContext::GetInputsNum() const { return node.inputs.tensors.size(); }
size_t ExtendedKernelContext::GetOutputsNum() const { return node.outputs.tensors.size(); }
size_t ExtendedKernelContext::GetIrInputsNum() const { return node.inputs.places.size(); }

fe::PlatFormInfos* ExtendedKernelContext::GetPlatformInfo() const {
  static fe::PlatFormInfos platform;
  return &platform;
}

const AnchorInstanceInfo* ExtendedKernelContext::GetIrInputInstanceInfo(size_t place) const {
  return element(node.inputs.places, place);
}

const AnchorInstanceInfo* ExtendedKernelContext::GetIrOutputInstanceInfo(size_t place) const {
  return element(node.outputs.places, place);
}

const Tensor* ExtendedKernelContext::GetInputTensor(size_t index) const {
  return element(node.inputs.tensors, index);
}

const Tensor* ExtendedKernelContext::GetDynamicInputTensor(size_t place, size_t index) const {
  const AnchorInstanceInfo* info = GetIrInputInstanceInfo(place);
  return info != nullptr && index < info->count ? GetInputTensor(info->first + index) : nullptr;
}

Tensor* ExtendedKernelContext::output(size_t index) { return element(node.outputs.tensors, index); }

Shape* InferShapeContext::GetOutputShape(size_t index) {
  if (node.is_open && index >= GetOutputsNum() && index < npusim::MOST_OUTPUTS) {
    node.outputs.tensors.resize(index + 1, npusim::blank_output());
  }
  if (output(index) == nullptr) return nullptr;
  return &output(index)->shape.MutableOriginShape();
}

ge::graphStatus InferDataTypeContext::SetOutputDataType(size_t index, ge::DataType type) {
  if (output(index) == nullptr) return ge::GRAPH_FAILED;
  output(index)->dtype = type;
  return ge::GRAPH_SUCCESS;
}

}  // namespace gert

int main(int /*count*/, char** arguments) {
  using namespace npusim;
  const std::string step = arguments[1];
  reply_path = arguments[3];
  if (freopen(arguments[4], "w", stdout) == nullptr) abort();
  setvbuf(stdout, nullptr, _IONBF, 0);
  dup2(STDOUT_FILENO, STDERR_FILENO);
  start_watching();
  if (step == "definition") {
    print_project();
    return 0;
  }
  Reader(arguments[2]).read_node();
  const auto& functions = gert::OpImplRegisterV2::of(node.type);
  if (step == "shapes") infer(functions.infer_shapes);
  if (step == "dtypes") infer(functions.infer_dtypes);
  if (step == "tiling") tile(functions);
  return 0;
}

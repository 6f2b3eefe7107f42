// Keeps what a project registers, and prints it.
#include <map>

#include "serving.h"

namespace npusim {
namespace {

// Static constructors fill this, in any order.
struct Registry {
  std::vector<const ops::OpDef*> definitions;
  std::map<std::string, gert::OpImplRegisterV2> functions;
  std::map<std::string, std::vector<std::pair<std::string, ops::OpAICoreConfig>>> configs;
  std::vector<std::pair<const char*, Describer>> structs;
};

Registry& registry() {
  static Registry it;
  return it;
}

template <class Named>
Named& named(std::vector<Named*>& list, const char* name) {
  for (Named* each : list) {
    if (each->name == name) return *each;
  }
  return *list.emplace_back(new Named(name));
}

std::string json(bool value) { return value ? "true" : "false"; }
std::string json(int64_t value) { return std::to_string(value); }
std::string json(ge::DataType type) { return json_string(dtype_name(type)); }
std::string json(ge::Format format) { return json_string(ge::GetFormatName(format)); }

// JSON has no infinite number, so this is a string.
std::string json(double value) {
  char text[32];
  snprintf(text, sizeof text, "\"%.17g\"", value);
  return text;
}

std::string json(const ops::OpParamDef* tensor);
std::string json(const ops::OpAttrDef* attribute);
std::string json(const std::pair<std::string, ops::OpAICoreConfig>& chip);
std::string json(const ops::OpDef* definition);

template <class T>
std::string json(const std::vector<T>& values) {
  std::string text;
  for (const T& each : values) text += (text.empty() ? "" : ",") + json(each);
  return "[" + text + "]";
}

std::string json_array(std::initializer_list<std::string> parts) {
  std::string text;
  for (const std::string& each : parts) text += (text.empty() ? "[" : ",") + each;
  return text + "]";
}

std::string json(const ops::OpParamDef* tensor) {
  return json_array(
      {json_string(tensor->name), json(tensor->presence == ops::OPTIONAL),
       json(tensor->presence == ops::DYNAMIC), json(tensor->dtypes), json(tensor->takes_any_dtype),
       json(tensor->formats), json_string(tensor->dtype_of), json_string(tensor->shape_of),
       json(tensor->is_read), json(tensor->initial), json(tensor->is_shaped_by_kernel)});
}

std::string json(const ops::OpAttrDef* attribute) {
  return json_array({json_string(attribute->name), json_string(attribute->type),
                     json(attribute->is_required), attribute->default_json});
}

std::string json(const std::pair<std::string, ops::OpAICoreConfig>& chip) {
  const auto& [name, config] = chip;
  return json_array({json_string(name), json(config.inputs), json(config.outputs),
                     json_string(config.kernel_file), json_string(config.kernel_name)});
}

std::string json(const ops::OpDef* definition) {
  const char* type = definition->npusim_type;
  return json_array({json_string(type), json(definition->inputs), json(definition->outputs),
                     json(definition->attributes), json(registry().configs[type]),
                     std::to_string(registry().functions[type].read_inputs)});
}

}  // namespace

std::string json_string(const std::string& text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    char escaped[8];
    snprintf(escaped, sizeof escaped, "\\u%04x", letter);
    const bool is_plain = (letter < 0 || letter >= ' ') && letter != '"' && letter != '\\';
    quoted += is_plain ? std::string(1, letter) : escaped;
  }
  return quoted + '"';
}

const char* dtype_name(ge::DataType type) {
#define NPUSIM_DTYPE(name, number, bits, Type) {ge::DT_##name, #name},
  static const std::map<ge::DataType, const char*> NAMES = {NPUSIM_DTYPES(NPUSIM_DTYPE)};
#undef NPUSIM_DTYPE
  return NAMES.count(type) != 0 ? NAMES.at(type) : "UNDEFINED";
}

bool add_struct(const char* owner, Describer describer) {
  registry().structs.emplace_back(owner, describer);
  return true;
}

void print_definitions() { print("%s", json(registry().definitions).c_str()); }

void print_structs() {
  const char* before = "";
  print("[");
  for (const auto& [owner, describer] : registry().structs) {
    print("%s[%s,", std::exchange(before, ","), json_string(owner).c_str());
    describer();
    print("]");
  }
  print("]");
}

}  // namespace npusim

gert::OpImplRegisterV2& gert::OpImplRegisterV2::of(const char* type) {
  return npusim::registry().functions[type];
}

namespace ops {

using npusim::json;

OpParamDef::OpParamDef(const char* name) : name(name) {}

OpParamDef& OpParamDef::ParamType(Option option) {
  presence = option;
  return *this;
}

OpParamDef& OpParamDef::DataType(const std::vector<ge::DataType>& types) {
  dtypes = types;
  return *this;
}

OpParamDef& OpParamDef::DataTypeList(const std::vector<ge::DataType>& types) {
  takes_any_dtype = true;
  return DataType(types);
}

OpParamDef& OpParamDef::Format(const std::vector<ge::Format>& list) {
  formats = list;
  return *this;
}

OpParamDef& OpParamDef::Follow(const char* input, FollowType what) {
  if (what == FollowType::ALL || what == FollowType::DTYPE) dtype_of = input;
  if (what == FollowType::ALL || what == FollowType::SHAPE) shape_of = input;
  return *this;
}

OpParamDef& OpParamDef::ValueDepend(Option /*option*/, DependScope /*scope*/) {
  is_read = true;
  return *this;
}

OpParamDef& OpParamDef::InitValue(const ScalarVar& value) {
  initial = {value.value};
  return *this;
}

OpParamDef& OpParamDef::InitValue(const std::vector<ScalarVar>& values) {
  initial.clear();
  for (const ScalarVar& each : values) initial.push_back(each.value);
  return *this;
}

OpParamDef& OpParamDef::OutputShapeDependOnCompute() {
  is_shaped_by_kernel = true;
  return *this;
}

OpAttrDef::OpAttrDef(const char* name) : name(name), default_json("null") {}

OpAttrDef& OpAttrDef::AttrType(Option option) {
  is_required = option == REQUIRED;
  return *this;
}

OpAttrDef& OpAttrDef::typed(const char* spelling, const std::string& json) {
  type = spelling;
  default_json = json;
  return *this;
}

OpAttrDef& OpAttrDef::Bool(bool value) { return typed("bool", json(value)); }
OpAttrDef& OpAttrDef::Int(int64_t value) { return typed("int", json(value)); }
OpAttrDef& OpAttrDef::Float(float value) { return typed("float", json(value)); }
OpAttrDef& OpAttrDef::String(const char* value) { return typed("str", npusim::json_string(value)); }
OpAttrDef& OpAttrDef::ListBool(const std::vector<bool>& values) {
  return typed("list[bool]", json(values));
}
OpAttrDef& OpAttrDef::ListInt(const std::vector<int64_t>& values) {
  return typed("list[int]", json(values));
}
OpAttrDef& OpAttrDef::ListFloat(const std::vector<float>& values) {
  return typed("list[float]", json(values));
}
OpAttrDef& OpAttrDef::ListListInt(const std::vector<std::vector<int64_t>>& values) {
  return typed("list[list[int]]", json(values));
}

OpParamDef& Tensors::Input(const char* name) { return npusim::named(inputs, name); }
OpParamDef& Tensors::Output(const char* name) { return npusim::named(outputs, name); }

OpAICoreConfig& OpAICoreConfig::ExtendCfgInfo(const char* key, const char* value) {
  if (strcmp(key, "opFile.value") == 0) kernel_file = value;
  if (strcmp(key, "opInterface.value") == 0) kernel_name = value;
  return *this;
}

OpAICoreDef& OpAICoreDef::SetTiling(gert::OpImplRegisterV2::TilingKernelFunc function) {
  gert::OpImplRegisterV2::of(type_).Tiling(function);
  return *this;
}

OpAICoreDef& OpAICoreDef::AddConfig(const char* chip, const OpAICoreConfig& config) {
  add_config(type_, chip, config);
  return *this;
}

OpDef::OpDef(const char* type) : npusim_type(type), core_(type) {}
OpDef::~OpDef() = default;

OpAttrDef& OpDef::Attr(const char* name) { return npusim::named(attributes, name); }

OpDef& OpDef::SetInferShape(gert::OpImplRegisterV2::InferShapeKernelFunc function) {
  gert::OpImplRegisterV2::of(npusim_type).InferShape(function);
  return *this;
}

OpDef& OpDef::SetInferDataType(gert::OpImplRegisterV2::InferDataTypeKernelFunc function) {
  gert::OpImplRegisterV2::of(npusim_type).InferDataType(function);
  return *this;
}

bool add_definition(const OpDef* definition) {
  npusim::registry().definitions.push_back(definition);
  return true;
}

bool add_config(const char* type, const char* chip, const OpAICoreConfig& config) {
  npusim::registry().configs[type].emplace_back(chip, config);
  return true;
}

}  // namespace ops

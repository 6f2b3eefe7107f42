// An operator's definition: its tensors, attributes and chips.
#pragma once

#include <string>
#include <vector>

#include "npusim/project/functions.h"

#define OP_ADD(type, ...) \
  static const bool NPUSIM_UNIQUE_NAME = ::ops::add_definition(new type(#type))
#define REGISTER_OP_AICORE_CONFIG(type, chip, make) \
  static const bool NPUSIM_UNIQUE_NAME = ::ops::add_config(#type, #chip, (make)())

// A setting for the vendor's graph compiler or API generator, which changes nothing in a launch.
#define NPUSIM_IGNORED(name, ...) \
  auto& name(__VA_ARGS__) { return *this; }

namespace ge {
class Operator;
class AscendString;
}  // namespace ge

namespace ops {

enum Option : uint8_t { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class FollowType : uint8_t { ALL, DTYPE, FORMAT, SHAPE };
enum class DependScope : uint8_t { ALL, TILING };
enum class FormatCheckOption : uint8_t { DEFAULT, STRICT };
enum class CommentSection : uint8_t {
  CATEGORY,
  BRIEF,
  CONSTRAINTS,
  RESTRICTIONS,
  SEE,
  THIRDPARTYFWKCOMPAT
};
enum class ScalarType : uint8_t {
  UINT64,
  INT64,
  UINT32,
  INT32,
  UINT16,
  INT16,
  UINT8,
  INT8,
  FLOAT32,
  FLOAT16
};

struct ScalarVar {
  double value;
  template <class T>
  ScalarVar(ScalarType /*type*/, T number) : value(static_cast<double>(number)) {}
};

class OpParamDef {
 public:
  explicit OpParamDef(const char* name);

  OpParamDef& ParamType(Option option);
  // Each place in these is one combination, with the same place of the other tensors.
  OpParamDef& DataType(const std::vector<ge::DataType>& types);
  OpParamDef& Format(const std::vector<ge::Format>& list);
  // Each of these goes with every combination of the others.
  OpParamDef& DataTypeList(const std::vector<ge::DataType>& types);
  OpParamDef& FormatList(const std::vector<ge::Format>& list) { return Format(list); }
  OpParamDef& Follow(const char* input, FollowType what = FollowType::ALL);
  OpParamDef& ValueDepend(Option option, DependScope scope = DependScope::ALL);
  OpParamDef& InitValue(uint64_t value) { return InitValue(ScalarVar(ScalarType::UINT64, value)); }
  OpParamDef& InitValue(const ScalarVar& value);
  OpParamDef& InitValue(const std::vector<ScalarVar>& values);
  OpParamDef& OutputShapeDependOnCompute();

  NPUSIM_IGNORED(UnknownShapeFormat, const std::vector<ge::Format>&)
  NPUSIM_IGNORED(FormatForBinQuery, const std::vector<ge::Format>&)
  NPUSIM_IGNORED(DataTypeForBinQuery, const std::vector<ge::DataType>&)
  NPUSIM_IGNORED(AutoContiguous)
  NPUSIM_IGNORED(IgnoreContiguous)
  NPUSIM_IGNORED(Scalar)
  NPUSIM_IGNORED(ScalarList)
  NPUSIM_IGNORED(To, const char*)
  NPUSIM_IGNORED(To, ge::DataType)
  NPUSIM_IGNORED(Version, uint32_t)
  NPUSIM_IGNORED(Comment, const char*)

  std::string name, dtype_of, shape_of;
  Option presence = REQUIRED;
  std::vector<ge::DataType> dtypes;
  std::vector<ge::Format> formats;
  std::vector<double> initial;
  bool takes_any_dtype = false;
  bool is_read = false;
  bool is_shaped_by_kernel = false;
};

class OpAttrDef {
 public:
  explicit OpAttrDef(const char* name);

  OpAttrDef& AttrType(Option option);
  OpAttrDef& Bool() { return typed("bool"); }
  OpAttrDef& Int() { return typed("int"); }
  OpAttrDef& Float() { return typed("float"); }
  OpAttrDef& String() { return typed("str"); }
  OpAttrDef& ListBool() { return typed("list[bool]"); }
  OpAttrDef& ListInt() { return typed("list[int]"); }
  OpAttrDef& ListFloat() { return typed("list[float]"); }
  OpAttrDef& ListListInt() { return typed("list[list[int]]"); }
  OpAttrDef& Bool(bool value);
  OpAttrDef& Int(int64_t value);
  OpAttrDef& Float(float value);
  OpAttrDef& String(const char* value);
  OpAttrDef& ListBool(const std::vector<bool>& values);
  OpAttrDef& ListInt(const std::vector<int64_t>& values);
  OpAttrDef& ListFloat(const std::vector<float>& values);
  OpAttrDef& ListListInt(const std::vector<std::vector<int64_t>>& values);

  NPUSIM_IGNORED(Version, uint32_t)
  NPUSIM_IGNORED(Comment, const char*)

  std::string name, default_json;
  const char* type = "";
  bool is_required = true;

 private:
  OpAttrDef& typed(const char* spelling, const std::string& json = "null");
};

// A name that is given again is the same tensor.
class Tensors {
 public:
  OpParamDef& Input(const char* name);
  OpParamDef& Output(const char* name);

  std::vector<OpParamDef*> inputs, outputs;
};

// Its tensors take the place of the operator's on one chip.
class OpAICoreConfig : public Tensors {
 public:
  explicit OpAICoreConfig(const char* /*chip*/ = nullptr) {}

  OpAICoreConfig& ExtendCfgInfo(const char* key, const char* value);
  NPUSIM_IGNORED(DynamicCompileStaticFlag, bool)
  NPUSIM_IGNORED(DynamicFormatFlag, bool)
  NPUSIM_IGNORED(DynamicRankSupportFlag, bool)
  NPUSIM_IGNORED(DynamicShapeSupportFlag, bool)
  NPUSIM_IGNORED(NeedCheckSupportFlag, bool)
  NPUSIM_IGNORED(PrecisionReduceFlag, bool)

  std::string kernel_file, kernel_name;
};

class OpAICoreDef {
  struct Any {
    template <class Function>
    Any(Function /*function*/) {}
  };

 public:
  explicit OpAICoreDef(const char* type) : type_(type) {}

  OpAICoreDef& SetTiling(gert::OpImplRegisterV2::TilingKernelFunc function);
  OpAICoreDef& AddConfig(const char* chip, const OpAICoreConfig& config = OpAICoreConfig());

  NPUSIM_IGNORED(LaunchWithZeroEleOutputTensors, bool)
  NPUSIM_IGNORED(SetTilingParse, Any)
  NPUSIM_IGNORED(SetCheckSupport, Any)
  NPUSIM_IGNORED(SetOpSelectFormat, Any)
  NPUSIM_IGNORED(SetOpSpecInfo, Any)
  NPUSIM_IGNORED(SetOpSupportInfo, Any)
  NPUSIM_IGNORED(SetParamGeneralize, Any)

 private:
  const char* type_;
};

class OpDef : public Tensors {
 public:
  explicit OpDef(const char* type);
  virtual ~OpDef();

  OpAttrDef& Attr(const char* name);
  OpAICoreDef& AICore() { return core_; }
  OpDef& SetInferShape(gert::OpImplRegisterV2::InferShapeKernelFunc function);
  OpDef& SetInferDataType(gert::OpImplRegisterV2::InferDataTypeKernelFunc function);

  NPUSIM_IGNORED(SetInferShapeRange, gert::OpImplRegisterV2::InferShapeRangeKernelFunc)
  NPUSIM_IGNORED(FormatMatchMode, FormatCheckOption)
  NPUSIM_IGNORED(EnableFallBack)
  NPUSIM_IGNORED(Comment, CommentSection, const char*)

  const char* npusim_type;
  std::vector<OpAttrDef*> attributes;

 private:
  OpAICoreDef core_;
};

bool add_definition(const OpDef* definition);
bool add_config(const char* type, const char* chip, const OpAICoreConfig& config);

}  // namespace ops

#undef NPUSIM_IGNORED

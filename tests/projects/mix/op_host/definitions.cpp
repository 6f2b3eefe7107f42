#include "register/op_def_registry.h"

namespace ops {

struct Mix : OpDef {
  explicit Mix(const char* name) : OpDef(name) {
    const std::vector<ge::DataType> dtypes = {ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_INT8};
    Input("x").ParamType(DYNAMIC).DataType(dtypes);
    Input("bias").ParamType(OPTIONAL).DataType(dtypes);
    Input("weights").ValueDepend(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_FLOAT, ge::DT_FLOAT});
    Output("y").DataType(dtypes);
    Attr("trouble").AttrType(OPTIONAL).String("none");
    AICore().AddConfig("ascend910b");
  }
};

struct Chunks : OpDef {
  explicit Chunks(const char* name) : OpDef(name) {
    Input("x").DataType({ge::DT_INT32});
    Output("y").ParamType(DYNAMIC).DataType({ge::DT_INT32});
    Attr("count").AttrType(OPTIONAL).Int();
    AICore().AddConfig("ascend910b");
  }
};

OP_ADD(Mix);
OP_ADD(Chunks);

}  // namespace ops

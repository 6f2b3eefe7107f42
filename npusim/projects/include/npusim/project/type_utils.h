// The names and sizes of element types.
#pragma once

#include "npusim/project/log.h"

namespace ge {

struct TypeUtils {
  static bool GetDataTypeLength(DataType type, uint32_t& bytes) {
    if (GetSizeByDataType(type) > 0) bytes = GetSizeByDataType(type);
    return GetSizeByDataType(type) > 0;
  }
  static std::string DataTypeToSerialString(DataType type) { return Ops::Base::ToString(type); }
  static std::string FormatToSerialString(Format format) { return GetFormatName(format); }
};

}  // namespace ge

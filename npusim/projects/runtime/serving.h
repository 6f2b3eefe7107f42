// What the parts of a project's host program share.
#pragma once

#include <string>

#include "npusim/project/definition.h"

namespace npusim {

// Each prints JSON, for the structs of projects/messages.py.
void print_definitions();
void print_structs();

std::string json_string(const std::string& text);
// As projects/dtypes.py takes it: FLOAT16.
const char* dtype_name(ge::DataType type);

}  // namespace npusim

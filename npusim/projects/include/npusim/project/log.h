// Logging and checks in host code. The log is shown if the function fails.
#pragma once

#include <string>

#include "npusim/project/functions.h"

namespace npusim {

// `level` is D, I, W or E.
void log(char level, Site site, const char* format = "", ...);

inline const char* c_string(const char* text) { return text; }
inline const char* c_string(const std::string& text) { return text.c_str(); }

// For the macros that take the parts of a standard message.
template <class... Parts>
void log_parts(Site site, const char* title, const Parts&... parts) {
  std::string message = title;
  ((message += std::string("; ") + c_string(parts)), ...);
  log('E', site, "%s", message.c_str());
}

}  // namespace npusim

// The first argument names the operator, which the report does anyway. There may be no other.
#define NPUSIM_LOG(level, ...) ::npusim::log(level, {__FILE__, __LINE__} __VA_OPT__(, ) __VA_ARGS__)
#define OP_LOGD(who, ...) NPUSIM_LOG('D', __VA_ARGS__)
#define OP_LOGI(who, ...) NPUSIM_LOG('I', __VA_ARGS__)
#define OP_LOGW(who, ...) NPUSIM_LOG('W', __VA_ARGS__)
#define OP_LOGE(who, ...) NPUSIM_LOG('E', __VA_ARGS__)
#define OP_EVENT OP_LOGI
#define D_OP_LOGD OP_LOGD
#define D_OP_LOGI OP_LOGI
#define D_OP_LOGW OP_LOGW
#define D_OP_LOGE OP_LOGE
#define OP_LOGE_WITHOUT_REPORT OP_LOGE
#define REPORT_INNER_ERR_MSG(...) static_cast<void>(0)

#define NPUSIM_INVALID(what, who, ...) \
  ::npusim::log_parts({__FILE__, __LINE__}, "invalid " what, __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE(...) NPUSIM_INVALID("dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE_WITH_REASON OP_LOGE_FOR_INVALID_DTYPE
#define OP_LOGE_FOR_INVALID_DTYPES_WITH_REASON OP_LOGE_FOR_INVALID_DTYPE
#define OP_LOGE_FOR_INVALID_FORMAT(...) NPUSIM_INVALID("format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMAT_WITH_REASON OP_LOGE_FOR_INVALID_FORMAT
#define OP_LOGE_FOR_INVALID_FORMATS_WITH_REASON OP_LOGE_FOR_INVALID_FORMAT
#define OP_LOGE_FOR_INVALID_SHAPE(...) NPUSIM_INVALID("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON OP_LOGE_FOR_INVALID_SHAPE
#define OP_LOGE_FOR_INVALID_SHAPES_WITH_REASON OP_LOGE_FOR_INVALID_SHAPE
#define OP_LOGE_FOR_INVALID_SHAPEDIM(...) NPUSIM_INVALID("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON OP_LOGE_FOR_INVALID_SHAPEDIM
#define OP_LOGE_FOR_INVALID_SHAPEDIMS_WITH_REASON OP_LOGE_FOR_INVALID_SHAPEDIM
#define OP_LOGE_FOR_INVALID_SHAPESIZE(...) NPUSIM_INVALID("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZE_WITH_REASON OP_LOGE_FOR_INVALID_SHAPESIZE
#define OP_LOGE_FOR_INVALID_SHAPESIZES_WITH_REASON OP_LOGE_FOR_INVALID_SHAPESIZE
#define OP_LOGE_FOR_INVALID_VALUE(...) NPUSIM_INVALID("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE_WITH_REASON OP_LOGE_FOR_INVALID_VALUE
#define OP_LOGE_FOR_INVALID_VALUES_WITH_REASON OP_LOGE_FOR_INVALID_VALUE
#define OP_LOGE_FOR_INVALID_LISTSIZE OP_LOGE_FOR_INVALID_SHAPESIZE
#define OP_LOGE_WITH_INVALID_INPUT_DTYPE OP_LOGE_FOR_INVALID_DTYPE

#ifndef unlikely
#define unlikely(condition) (condition)
#define likely(condition) (condition)
#endif

#define OP_CHECK_IF(condition, report, leave) \
  do {                                        \
    if (condition) {                          \
      report;                                 \
      leave;                                  \
    }                                         \
  } while (0)

#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer)                          \
  OP_CHECK_IF((pointer) == nullptr, OP_LOGE(context, "%s is null", #pointer), \
              return ge::GRAPH_FAILED)

namespace Ops::Base {

std::string ToString(const gert::Shape& shape);
std::string ToString(ge::DataType type);
inline std::string ToString(ge::Format format) { return ge::GetFormatName(format); }

}  // namespace Ops::Base

// What each generated aclrtlaunch_NAME.h holds. rewriting.py defines the function beside the
// kernel.
#pragma once

#include "acl/acl.h"

#define NPUSIM_DECLARE_LAUNCH(kernel) \
  extern "C" void npusim_launch_##kernel(const npusim::Loose*, int, npusim::Site)
#define NPUSIM_LAUNCH(kernel) (npusim::LooseLaunch{npusim_launch_##kernel, {__FILE__, __LINE__}})
#define ACLRT_LAUNCH_KERNEL(kernel) aclrtlaunch_##kernel

# What find_package(ASC) finds. It adds the language ASC, whose programs run on the simulator.
list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")
if(TARGET npusim)
  return()
endif()

# One shared library serves a project's executables and its own libraries alike.
set(NPUSIM_RUNTIME "${CMAKE_BINARY_DIR}/CMakeFiles/libnpusim.so")
execute_process(
  COMMAND "${NPUSIM_PYTHON}" -P -m npusim.ascendc.cmake_tool runtime "${NPUSIM_RUNTIME}"
  RESULT_VARIABLE npusim_status
  ERROR_VARIABLE npusim_error)
if(NOT npusim_status EQUAL 0)
  message(FATAL_ERROR "npusim cannot build its runtime: ${npusim_status}\n${npusim_error}")
endif()

add_library(npusim INTERFACE IMPORTED GLOBAL)
set_target_properties(npusim PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${NPUSIM_INCLUDE}"
  INTERFACE_LINK_LIBRARIES "${NPUSIM_RUNTIME}")
link_libraries(npusim)

# The toolkit's libraries that projects name. What npusim has of them is in its headers.
foreach(name acl_rt ascendalog ascendcl ascendc_runtime c_sec error_manager graph_base mmpa
             platform profapi register runtime tiling_api unified_dlog)
  add_library(${name} INTERFACE IMPORTED)
endforeach()

function(ascendc_compile_definitions)
  target_compile_definitions(${ARGN})
endfunction()

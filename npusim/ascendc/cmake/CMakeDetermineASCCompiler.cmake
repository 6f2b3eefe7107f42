set(CMAKE_ASC_COMPILER "${NPUSIM_PYTHON}")
set(CMAKE_ASC_COMPILER_ENV_VAR "")
configure_file("${CMAKE_CURRENT_LIST_DIR}/CMakeASCCompiler.cmake.in"
               "${CMAKE_PLATFORM_INFO_DIR}/CMakeASCCompiler.cmake" @ONLY)

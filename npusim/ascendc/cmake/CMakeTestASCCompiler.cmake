# Package.cmake has built the runtime already, which is test enough.
set(CMAKE_ASC_COMPILER_WORKS 1 CACHE INTERNAL "")

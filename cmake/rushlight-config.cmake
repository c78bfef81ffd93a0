# find_package(rushlight) gives rushlight::rushlight (shared) and rushlight::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/rushlight-targets.cmake)

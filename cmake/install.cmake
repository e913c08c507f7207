# `cmake --install`, and what `find_package(speedtrap)` reads.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/speedtrap)

install(TARGETS speedtrap EXPORT speedtrap)
install(DIRECTORY include/speedtrap TYPE INCLUDE)
install(EXPORT speedtrap NAMESPACE speedtrap:: DESTINATION ${package_folder} FILE speedtrapTargets.cmake)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/package/speedtrapConfig.cmake @ONLY CONTENT [[
set(speedtrap_WITH_CUDA @with_cuda@)
include("${CMAKE_CURRENT_LIST_DIR}/speedtrapTargets.cmake")
]])
write_basic_package_version_file(${PROJECT_BINARY_DIR}/package/speedtrapConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder})

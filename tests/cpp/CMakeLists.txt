# An outside project must find the installed library, and link to it.
add_test(NAME Package.IsFoundOnceInstalled COMMAND ${CMAKE_COMMAND}
  -DBUILT=${PROJECT_BINARY_DIR} -DCONFIG=$<CONFIG> -DCXX=${CMAKE_CXX_COMPILER}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/consumer/run.cmake)
set_tests_properties(Package.IsFoundOnceInstalled PROPERTIES LABELS cpp)

# What parity.py runs and loads.
if(with_cuda)
  add_executable(build_cubin build_cubin.cpp)
  target_link_libraries(build_cubin PRIVATE speedtrap_jit)
  add_library(recorder MODULE recorder.cpp)
  set_target_properties(recorder PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_include_directories(recorder PRIVATE ${PROJECT_SOURCE_DIR} ${kernel_root})
  target_link_options(recorder PRIVATE LINKER:--allow-multiple-definition LINKER:-Bsymbolic)
  target_link_libraries(recorder PRIVATE $<TARGET_OBJECTS:from_python> $<TARGET_OBJECTS:speedtrap>
    $<TARGET_PROPERTY:speedtrap,LINK_LIBRARIES>)
  add_dependencies(recorder from_python)
endif()

find_package(GTest)
if(NOT GTest_FOUND)
  message(WARNING "GoogleTest is missing, so its suites are skipped; on Debian, install libgtest-dev")
  add_test(NAME GoogleTest.IsMissing COMMAND ${CMAKE_COMMAND} -E echo "install libgtest-dev")
  set_tests_properties(GoogleTest.IsMissing PROPERTIES LABELS cpp SKIP_REGULAR_EXPRESSION install)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(speedtrap_tests ${sources})
set_target_properties(speedtrap_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(speedtrap_tests PRIVATE -O1)  # GoogleTest's macros are slow to optimise.
target_link_libraries(speedtrap_tests PRIVATE speedtrap_support GTest::gtest_main)
include(GoogleTest)
gtest_discover_tests(speedtrap_tests NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES LABELS cpp)
if(with_cuda)
  add_test(NAME Products.RunOnBuiltInTilings COMMAND speedtrap_tests
    "--gtest_filter=*Matmul*cuda*:*Linear*cuda*:*Swiglu*cuda*:*RnnCell*cuda*")
  set_tests_properties(Products.RunOnBuiltInTilings PROPERTIES LABELS cpp
    ENVIRONMENT "SPEEDTRAP_NO_JIT=1;SPEEDTRAP_CACHE=${PROJECT_BINARY_DIR}/empty-cache"
    SKIP_REGULAR_EXPRESSION "PASSED +. 0 tests")
endif()

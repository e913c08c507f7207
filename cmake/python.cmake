# The Python suites as CTest tests. They run against an installed copy of the package, whose kernels
# are already built, with JIT forbidden: a file that the wheel lacks then fails them.
find_program(SPEEDTRAP_PYTHON NAMES python3 python NAMES_PER_DIR
  HINTS ${PROJECT_SOURCE_DIR}/.venv/bin DOC "A Python that has PyTorch and pytest")
execute_process(COMMAND ${SPEEDTRAP_PYTHON} -c
  "from importlib.util import find_spec as f; assert f('torch') and f('pytest') and f('hypothesis')"
  RESULT_VARIABLE lacking OUTPUT_QUIET ERROR_QUIET)

set(stage ${PROJECT_BINARY_DIR}/stage)
add_test(NAME python.stage COMMAND ${SPEEDTRAP_PYTHON} ${CMAKE_CURRENT_LIST_DIR}/stage.py ${stage})
set_tests_properties(python.stage PROPERTIES LABELS python FIXTURES_SETUP staged)
set(python_tests python.stage)

function(speedtrap_python_suite name labels)
  add_test(NAME python.${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${SPEEDTRAP_PYTHON} -m pytest -q -p no:cacheprovider ${ARGN})
  set_tests_properties(python.${name} PROPERTIES LABELS "${labels}" FIXTURES_REQUIRED staged
    ENVIRONMENT "PYTHONPATH=${stage}/site;SPEEDTRAP_CACHE=${stage}/cache;SPEEDTRAP_NO_JIT=1;SPEEDTRAP_TEST_STAGE=${stage}")
  set(python_tests ${python_tests} python.${name} PARENT_SCOPE)
endfunction()

set(in tests/library)
speedtrap_python_suite(correctness python ${in}/test_values.py ${in}/test_gradients.py)
speedtrap_python_suite(dispatch python ${in}/test_registration.py ${in}/test_choice.py
  ${in}/test_errors.py ${in}/test_concurrency.py)
speedtrap_python_suite(smoke "python;perf" -s ${in}/test_smoke.py)

# The C++ library against the Python package of this tree. The tests that need a GPU stand apart, so
# that they show as skipped.
function(speedtrap_parity_suite name marks)
  add_test(NAME parity.${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${SPEEDTRAP_PYTHON} -m pytest -q -p no:cacheprovider tests/cpp/parity.py -m ${marks})
  set_tests_properties(parity.${name} PROPERTIES LABELS parity SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped"
    ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/src;SPEEDTRAP_BUILD_DIR=${PROJECT_BINARY_DIR}")
  set(python_tests ${python_tests} parity.${name} PARENT_SCOPE)
endfunction()
if(with_cuda)
  speedtrap_parity_suite(launches "not gpu")
  speedtrap_parity_suite(bits gpu)
endif()

if(lacking)
  message(STATUS "speedtrap: the Python tests are disabled; run scripts/test once, or name in "
    "SPEEDTRAP_PYTHON a Python that has PyTorch, pytest and hypothesis")
  set_tests_properties(${python_tests} PROPERTIES DISABLED ON)
endif()

# Installs the build in BUILT, moves the installation, and builds and runs this project against it.
set(work ${BUILT}/consumer)
file(REMOVE_RECURSE ${work})

macro(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE printed ECHO_OUTPUT_VARIABLE COMMAND_ERROR_IS_FATAL ANY)
endmacro()

run(${CMAKE_COMMAND} --install ${BUILT} --config ${CONFIG} --prefix ${work}/first)
file(RENAME ${work}/first ${work}/moved)
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${work}/build
  -DCMAKE_PREFIX_PATH=${work}/moved -DCMAKE_CXX_COMPILER=${CXX})
run(${CMAKE_COMMAND} --build ${work}/build)
run(${work}/build/consumer)
if(NOT printed MATCHES "^4 5 10 11\n.*does not broadcast")
  message(FATAL_ERROR "the program printed: ${printed}")
endif()

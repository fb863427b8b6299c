#!/bin/sh
# build.sh PROGRAM: compile decoder.cpp against the CANN install that ASCEND_HOME_PATH names.
cann=${ASCEND_HOME_PATH:?source the set_env.sh of a CANN install first}
exec ${CXX:-c++} -std=c++17 -pthread "$(dirname "$0")/decoder.cpp" -o "${1:?name the program to write}" \
    -I"$cann/include" -L"$cann/lib64" -lascendcl -lnnopbase -lopapi_math -lopapi_nn

#!/bin/sh
# build.sh ROOT [FLAG...]: lay the stand-in out as an install, with one custom package, and the program ROOT/linked.
set -e
here=$(dirname "$0") root=$1
shift
lib=$root/lib64 package=$root/opp/vendors/acme/op_api
mkdir -p "$lib" "$root/include/aclnnop" "$package/lib" "$package/include"
compile() { ${CC:-cc} -O1 -fPIC -pthread -L"$lib" -Wl,-rpath,"$lib" "$@"; }
compile -shared "$here/runtime.c" -o "$lib/libascendcl.so"
compile -shared "$here/meta.c" -o "$lib/libnnopbase.so"
compile -shared "$here/operators.c" "$@" -o "$lib/libopapi.so" -lnnopbase -lascendcl
compile -shared "$here/operators.c" -DCUSTOM -o "$package/lib/libcust_opapi.so" -lopapi -lnnopbase -lascendcl
compile "$here/linked.c" -o "$root/linked" -lopapi -lnnopbase -lascendcl
compile -shared "$here/linked.c" -o "$root/linked.so" -lopapi -lnnopbase -lascendcl
compile "$here/opening.c" -o "$root/opening" -ldl
cp "$here/include/aclnn_stand_in.h" "$root/include/aclnnop"
echo 'int aclnnAxpyGetWorkspaceSize(const aclTensor *x, float a, aclTensor *y, uint64_t *size, aclOpExecutor **executor);' \
    > "$package/include/aclnn_axpy.h"
echo load_priority=acme > "$root/opp/vendors/config.ini"

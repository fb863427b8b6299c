/* Opens linked.c as a library of its own, which is all that can see CANN, and runs that. */
#include <dlfcn.h>

int main(int count, char **words) {
    int (*program)(int, char **) = dlsym(dlopen(words[1], RTLD_LAZY | RTLD_LOCAL), "main");
    return program(1, words);
}

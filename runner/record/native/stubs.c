/* A linked program finds our exported stubs before CANN's functions, and dlsym hands out spare ones. Every stub jumps
   to `enter`, which takes all the registers and stack words that could hold an argument, and `forward` passes them all
   on. So a call reaches CANN as it was made, whatever a header says. */
#include "recorder.h"

#define SPARE_STUBS 8192
#define STUB_BYTES 32
#define QUOTED(token) #token
#define TEXT_OF(macro) QUOTED(macro)

/* hooks.inc is generated. It has a line HOOK(EXPORTED or HIDDEN, name, the rest of a Hook) for each, sorted by name. */
static const Hook hooks[] = {
#define HOOK(visibility, name, ...) {#name, __VA_ARGS__},
#include "hooks.inc"
#undef HOOK
};
enum { HOOKS = sizeof hooks / sizeof *hooks, STUBS = HOOKS + SPARE_STUBS };

/* A stub must say which it is, and move no argument. It puts its number into the upper half of the first vector
   register: a float or a double uses only the lower half, and C can read both. */
#if defined(__x86_64__)
#define STUB_CODE \
    ".byte 0xf3, 0x0f, 0x1e, 0xfa\n" /* endbr64: an indirect call may land here */ \
    "movl $next_stub, %r11d\n" \
    "pinsrw $4, %r11d, %xmm0\n" \
    "jmp enter\n"
#else
#define STUB_CODE \
    "hint 34\n" /* bti c: an indirect call may land here */ \
    "movz w16, #next_stub\n" \
    "ins v0.h[4], w16\n" \
    "b enter\n"
#endif
enum { LANE_OF_NUMBER = 4 };
_Static_assert(STUBS <= 1 << 16, "a stub's number has 16 bits");

#define ALIGN ".balign " TEXT_OF(STUB_BYTES) "\n"
#define EXPORTED(name) ".globl " name "\n.type " name ", %function\n" name ":\n"
#define HIDDEN(name)
#define HOOK(visibility, name, ...) visibility(#name) "stub\n"
__asm__(".pushsection .text\n"
        ".set next_stub, 0\n"
        ".macro stub\n" STUB_CODE ALIGN ".set next_stub, next_stub + 1\n.endm\n"
        ALIGN ".globl stubs\n.hidden stubs\nstubs:\n"
#include "hooks.inc"
        ".rept " TEXT_OF(SPARE_STUBS) "\nstub\n.endr\n"
        ".popsection\n");
extern char stubs[] __attribute__((visibility("hidden")));

/* Where each spare stub that has been handed out leads. */
static struct {
    Hook hook;
    void *target;
} routes[SPARE_STUBS];
static size_t route_count;

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void before_fork(void) { pthread_mutex_lock(&lock); }
static void after_fork(void) { pthread_mutex_unlock(&lock); }

static void after_fork_in_child(void) {
    forget_process();
    after_fork();
}

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(before_fork, after_fork, after_fork_in_child); }

static int compare_name(const void *name, const void *hook) { return strcmp(name, ((const Hook *)hook)->name); }

const Hook *hook_named(const char *name) { return bsearch(name, hooks, HOOKS, sizeof *hooks, compare_name); }

bool is_stub(const void *address) {
    return (const char *)address >= stubs && (const char *)address < stubs + STUBS * STUB_BYTES;
}

static size_t route_to(Hook hook, void *target) {
    for (size_t route = 0; route < route_count; route++)
        if (routes[route].target == target && !strcmp(routes[route].hook.name, hook.name)) return route;
    if (route_count == SPARE_STUBS) return SPARE_STUBS;
    hook.name = strdup(hook.name);
    if (hook.op) hook.op = strdup(hook.op);
    routes[route_count].hook = hook;
    routes[route_count].target = target;
    return route_count++;
}

void *stub_for(Hook hook, void *target) {
    pthread_mutex_lock(&lock);
    size_t route = route_to(hook, target);
    pthread_mutex_unlock(&lock);
    if (route == SPARE_STUBS) return target;
    return stubs + (HOOKS + route) * STUB_BYTES;
}

/* EVERY_WORD(F) is F(0), F(1) and so on to F(FRAME_WORDS - 1). */
#define TEN(F, tens) \
    F(tens##0), F(tens##1), F(tens##2), F(tens##3), F(tens##4), F(tens##5), F(tens##6), F(tens##7), F(tens##8), F(tens##9)
#define EVERY_WORD(F) TEN(F, ), TEN(F, 1), TEN(F, 2), TEN(F, 3), TEN(F, 4), TEN(F, 5), TEN(F, 6), TEN(F, 7)
#define LATER_REALS(F) F(1), F(2), F(3), F(4), F(5), F(6), F(7)
#define WORD_PARAMETER(n) Word word##n
#define REAL_PARAMETER(n) double real##n
#define WORD(n) word##n
#define REAL(n) real##n
#define FRAME_WORD(n) frame->words[n]
#define FRAME_REAL(n) frame->reals[n]

typedef Word AnyFunction(EVERY_WORD(WORD_PARAMETER), double real0, LATER_REALS(REAL_PARAMETER));
typedef double TwoReals __attribute__((vector_size(16)));
typedef uint16_t EightLanes __attribute__((vector_size(16)));

Word forward(const Frame *frame) {
    AnyFunction *target = frame->target;
    return target(EVERY_WORD(FRAME_WORD), FRAME_REAL(0), LATER_REALS(FRAME_REAL));
}

__attribute__((used)) Word enter(EVERY_WORD(WORD_PARAMETER), TwoReals first, LATER_REALS(REAL_PARAMETER)) {
    static __thread bool is_inside_cann;
    Frame frame = {.words = {EVERY_WORD(WORD)}, .reals = {first[0], LATER_REALS(REAL)}};
    size_t number = ((EightLanes)first)[LANE_OF_NUMBER];
    if (number < HOOKS) {
        frame.hook = &hooks[number];
        frame.target = linked_target(frame.hook, __builtin_return_address(0));
    } else {
        frame.hook = &routes[number - HOOKS].hook;
        frame.target = routes[number - HOOKS].target;
    }
    /* What CANN calls for itself is part of the program's call. */
    if (is_inside_cann || !is_recording()) return forward(&frame);
    is_inside_cann = true;
    Word result = frame.hook->handle(&frame);
    is_inside_cann = false;
    return result;
}

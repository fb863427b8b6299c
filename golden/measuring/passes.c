/* The passes of plain.py, each in one loop. The build defines the types ACTUAL, GOLDEN and WORKING, and what is
 * named as in plain.py. Every step is one IEEE operation, so that the two give the same bits. */

#include <stdint.h>
#include <string.h>

/* Nodes may share a cache, so the instruction set is chosen when the library loads. */
#ifdef __x86_64__
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif

/* Floats that are not negative sort as their bits do, and compilers vectorise a maximum only of integers. */
#define BITS(type) __typeof__(_Generic((type)0, float: (int32_t)0, double: (int64_t)0))
#define BITS_OF(type, value) ((union { type number; BITS(type) bits; }){.number = (value)}.bits)
#define FROM_BITS(type, value) ((union { type number; BITS(type) bits; }){.bits = (value)}.number)
#define ABS(value) _Generic((value), float: __builtin_fabsf, double: __builtin_fabs)(value)
#define RAISE(type, maximum, value)                    \
    do {                                               \
        BITS(type) own = BITS_OF(type, value);         \
        maximum = own > maximum ? own : maximum;       \
    } while (0)

enum { SQUARES, GOLDEN_SQUARES, RELATIVE_SUM, BALANCE_SUM, SUMS };

/* `out` takes the fields of Figures. */
VECTORISED void figures(const ACTUAL *actual, const GOLDEN *golden, int64_t count, double smallest_normal, double *out)
{
    const BITS(WORKING) exponent_bits = BITS_OF(WORKING, __builtin_inf());
    const WORKING least = smallest_normal;
    BITS(WORKING) max_abs = 0, mare = 0, max_balance = 0, max_rel = 0, max_in_binades = 0;
    WORKING lanes[SUMS][LANES];
    memset(lanes, 0, sizeof lanes);

    for (int64_t start = 0; start < count; start += LANES) {
        int64_t width = count - start < LANES ? count - start : LANES;
        for (int64_t lane = 0; lane < width; lane++) {
            WORKING error = actual[start + lane] - golden[start + lane];
            WORKING absolute = ABS(error);
            WORKING magnitude = ABS((WORKING)golden[start + lane]);
            WORKING relative = absolute / (magnitude + (WORKING)MERE_GUARD);
            WORKING balance = error / (magnitude > 1 ? magnitude : 1);
            WORKING unguarded = absolute / magnitude;
            WORKING normal = magnitude > least ? magnitude : least;
            WORKING binade = FROM_BITS(WORKING, BITS_OF(WORKING, normal) & exponent_bits);
            lanes[SQUARES][lane] += error * error;
            lanes[GOLDEN_SQUARES][lane] += magnitude * magnitude;
            lanes[RELATIVE_SUM][lane] += relative;
            lanes[BALANCE_SUM][lane] += balance;
            RAISE(WORKING, max_abs, absolute);
            RAISE(WORKING, mare, relative);
            RAISE(WORKING, max_balance, ABS(balance));
            RAISE(WORKING, max_rel, magnitude > 0 ? unguarded : 0);
            RAISE(WORKING, max_in_binades, absolute / binade);
        }
    }

    for (int sum = 0; sum < SUMS; sum++) {
        double total = 0;
        for (int lane = 0; lane < LANES; lane++)
            total += lanes[sum][lane];
        *out++ = total;
    }
    *out++ = FROM_BITS(WORKING, max_abs);
    *out++ = FROM_BITS(WORKING, mare);
    *out++ = FROM_BITS(WORKING, max_balance);
    *out++ = FROM_BITS(WORKING, max_rel);
    *out++ = FROM_BITS(WORKING, max_in_binades);
}

/* An allowance has the wider of WORKING and the floor's type. A share that is NaN does not count. */
#define SHARE_USED(FLOOR)                                                                                      \
    VECTORISED double share_used_##FLOOR(                                                                      \
        const ACTUAL *actual, const GOLDEN *golden, const FLOOR *floor, int64_t count, double rtol, double step) \
    {                                                                                                          \
        typedef __typeof__((WORKING)0 + (FLOOR)0) Wide;                                                        \
        BITS(Wide) largest = 0;                                                                                \
        for (int64_t i = 0; i < count; i++) {                                                                  \
            WORKING absolute = ABS((WORKING)(actual[i] - golden[i]));                                          \
            Wide magnitude = ABS((WORKING)golden[i]), least = floor[i];                                        \
            Wide share = absolute / ((magnitude > least ? magnitude : least) * (Wide)rtol + (Wide)step);       \
            RAISE(Wide, largest, share > 0 ? share : 0);                                                       \
        }                                                                                                      \
        return FROM_BITS(Wide, largest);                                                                       \
    }

SHARE_USED(float)
SHARE_USED(double)

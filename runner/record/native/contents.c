/* The first launch of a call that is kept: wait for the stream, read the tensors, launch, wait, and read them again.
   All of a call's tensors come from that one launch, so its indices and lengths fit each other. */
#include "recorder.h"

enum { SAMPLE_BYTES = 1 << 14, SAMPLE_PIECES = 32, SURVEYED_BLOCKS = 64, MAX_MASK_BYTES = 1 << 28, MAX_WIDTH = 16 };
enum { INT32 = 3, INT16 = 6, UINT16 = 7, UINT32 = 8, INT64 = 9, UINT64 = 10, BOOL = 12 };
enum { MANY = 3 };

/* What spool.py gets of a tensor before the launch. The sample is all of a small one. */
typedef struct {
    Word is_read, steers, is_constant, digest, sample_size;
    char sample[SAMPLE_BYTES];
} Before;

/* And after it. */
typedef struct {
    Word has_changed, longest_unchanged;
} After;

typedef struct {
    Before found;
    Word surveyed, large, distinct; /* counts of elements; the last goes up to MANY */
    char values[MANY][MAX_WIDTH];   /* the distinct ones */
} Survey;

static void count_distinct(Survey *survey, const char *block, Word count, Word width) {
    bool is_all_alike = !memcmp(block, block + width, (count - 1) * width);
    if (is_all_alike) count = 1;
    for (Word index = 0; index < count && survey->distinct < MANY; index++) {
        const char *element = block + index * width;
        Word known = 0;
        while (known < survey->distinct && memcmp(survey->values[known], element, width)) known++;
        if (known == survey->distinct) memcpy(survey->values[survey->distinct++], element, width);
    }
}

/* Packed weights and stale memory use all the bits of an integer, and indices do not. The extremes are sentinels. */
static void count_large(Survey *survey, const char *block, Word count, Word width) {
    if (width == sizeof(int32_t)) {
        for (const int32_t *value = (const int32_t *)block; value < (const int32_t *)block + count; value++)
            if (llabs(*value) >= 1 << 27 && *value != INT32_MAX && *value != INT32_MIN) survey->large++;
    } else if (width == sizeof(int64_t)) {
        for (const int64_t *value = (const int64_t *)block; value < (const int64_t *)block + count; value++)
            if (*value != INT64_MAX && *value != INT64_MIN && llabs(*value) >= 1LL << 40) survey->large++;
    }
}

static bool take_sample(Before *found, const View *view) {
    Word pieces = view->count * view->width > SAMPLE_BYTES ? SAMPLE_PIECES : 1;
    Word count = MIN(view->count, SAMPLE_BYTES / pieces / view->width);
    for (Word piece = 0; piece < pieces && count; piece++) {
        Word index = (view->count - count) * piece / MAX(pieces - 1, 1);
        if (!read_elements(view, index, count, found->sample + found->sample_size)) return false;
        found->sample_size += count * view->width;
    }
    return true;
}

/* Unless it is to be read whole, a large tensor is judged by evenly spaced blocks. */
static void take_survey(Survey *survey, const View *view, bool whole) {
    Word per_block = BLOCK_BYTES / view->width;
    Word step = whole ? per_block : MAX(per_block, view->count / SURVEYED_BLOCKS);
    memset(survey, 0, sizeof *survey);
    survey->found.digest = view->count * view->width;
    survey->found.is_read = take_sample(&survey->found, view);
    char *block = resized(NULL, MIN(per_block, view->count) * view->width);
    for (Word index = 0; index < view->count && survey->found.is_read; index += step) {
        Word count = MIN(per_block, view->count - index);
        survey->found.is_read = read_elements(view, index, count, block);
        if (!survey->found.is_read) break;
        survey->found.digest = mix_bytes(survey->found.digest, block, count * view->width);
        count_distinct(survey, block, count, view->width);
        count_large(survey, block, count, view->width);
        survey->surveyed += count;
    }
    free(block);
}

/* A mask of any dtype holds zeros, and one other value. */
static bool looks_like_mask(const Survey *survey, const View *view) {
    static const char ZERO[MAX_WIDTH];
    if (survey->distinct == MANY || view->count * view->width > MAX_MASK_BYTES) return false;
    if (survey->distinct < 2) return true;
    return !memcmp(survey->values[0], ZERO, MAX_WIDTH) || !memcmp(survey->values[1], ZERO, MAX_WIDTH);
}

/* Whether it may be indices, lengths or a mask. docs/recording.md states this rule. */
static bool may_steer(const Survey *survey, const View *view, Word dtype, enum Use use) {
    if (use == OUTPUT || use == WEIGHT) return false;
    if (use == INDEX) return true;
    switch (dtype) {
    case BOOL: case INT16: case UINT16:
        return true;
    case INT32: case UINT32: case INT64: case UINT64:
        return 4 * survey->large <= survey->surveyed;
    default:
        return looks_like_mask(survey, view);
    }
}

static bool write_view(int file, const void *source) {
    const View *view = source;
    Word per_block = BLOCK_BYTES / view->width;
    char *block = resized(NULL, BLOCK_BYTES);
    bool is_written = true;
    for (Word index = 0; index < view->count && is_written; index += per_block) {
        Word count = MIN(per_block, view->count - index);
        is_written = read_elements(view, index, count, block) && write_all(file, block, count * view->width);
    }
    free(block);
    return is_written;
}

static bool is_wanted_whole(const Survey *survey, const View *view, Word dtype, enum Use use) {
    return may_steer(survey, view, dtype, use) || (keeps_all_data() && use != OUTPUT);
}

/* Saves the elements too, where they are to be kept and the sample is not all of them. */
static Before examine(Survey survey, const View *view, Word dtype, enum Use use, bool is_early) {
    if (survey.surveyed < view->count && is_wanted_whole(&survey, view, dtype, use)) take_survey(&survey, view, true);
    Before found = survey.found;
    found.steers = may_steer(&survey, view, dtype, use);
    found.is_constant = survey.distinct == 1 && survey.surveyed == view->count;
    Word size = view->count * view->width;
    bool needs_file = found.is_read && !found.is_constant && size > SAMPLE_BYTES;
    /* Weights must not take the part of the disk that is kept for other operators' indices. */
    if (needs_file && is_wanted_whole(&survey, view, dtype, use))
        save(found.digest, "bits", size, is_early && found.steers, write_view, view);
    return found;
}

typedef struct {
    View view;
    Survey survey; /* before the launch */
} Reading;

static bool read_before(const Call *call, Reading *readings, bool is_early) {
    char *report = resized(NULL, call->operand_count * sizeof(Before));
    size_t size = 0;
    for (size_t index = 0; index < call->operand_count; index++) {
        const Operand *operand = &call->operands[index];
        Reading *reading = &readings[index];
        take_survey(&reading->survey, &reading->view, is_early);
        Before found = examine(reading->survey, &reading->view, geometry_of(call, operand)->dtype, operand->use, is_early);
        if (operand->use == OUTPUT) found.sample_size = 0;
        size_t used = offsetof(Before, sample) + words_for(found.sample_size) * sizeof(Word);
        memcpy(report + size, &found, used);
        size += used;
    }
    bool is_saved = save_bytes(key_of(call), "before", report, size, is_early);
    if (!is_saved) save_bytes(key_of(call), "full", "", 0, true);
    free(report);
    return is_saved;
}

/* The most neighbours in the sample that the launch left as they were. */
static Word longest_unchanged(const Before *before, const Before *after, Word width) {
    Word longest = 0, run = 0;
    for (Word at = 0; at < before->sample_size; at += width) {
        bool is_unchanged = !memcmp(before->sample + at, after->sample + at, width);
        run = is_unchanged ? run + 1 : 0;
        longest = MAX(longest, run);
    }
    return longest;
}

static void read_after(const Call *call, const Reading *readings, bool is_early) {
    After *report = zeroed(call->operand_count * sizeof(After));
    Survey *now = zeroed(sizeof *now);
    for (size_t index = 0; index < call->operand_count; index++) {
        const Before *before = &readings[index].survey.found;
        take_survey(now, &readings[index].view, is_early);
        report[index].has_changed = before->is_read && now->found.is_read && before->digest != now->found.digest;
        report[index].longest_unchanged = longest_unchanged(before, &now->found, readings[index].view.width);
    }
    save_bytes(key_of(call), "after", report, call->operand_count * sizeof(After), true);
    free(now);
    free(report);
}

Word launch_and_read(Frame *frame, const Call *call, Entry *entry) {
    Copy *copy = linked_function("aclrtMemcpy", frame->target);
    if (!copy || is_capturing()) return forward(frame);
    int ordinal = claim_reading(entry, call);
    if (!ordinal || !wait_for_launches(frame)) return forward(frame);

    bool is_early = ordinal <= EARLY_CALLS;
    Reading *readings = zeroed(call->operand_count * sizeof(Reading));
    for (size_t index = 0; index < call->operand_count; index++) {
        const Operand *operand = &call->operands[index];
        readings[index].view = view_of(geometry_of(call, operand), operand->address, copy);
    }
    bool is_saved = read_before(call, readings, is_early);
    Word status = forward(frame);
    if (is_saved && !failed(status) && wait_for_launches(frame)) read_after(call, readings, is_early);
    free(readings);
    return status;
}

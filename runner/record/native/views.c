/* Reads a tensor's elements from the device, whatever its strides. contents.py puts them back in order. */
#include "recorder.h"

enum { DEVICE_TO_HOST = 2 };

/* These only name the dimensions: undefined, NCHW, NHWC, ND, HWCN, NDHWC, NCDHW, NC and NCL. */
static bool is_plain(Word format) {
    static const Word PLAIN[] = {-1, 0, 1, 2, 16, 27, 30, 35, 47};
    for (size_t index = 0; index < sizeof PLAIN / sizeof *PLAIN; index++)
        if (PLAIN[index] == format) return true;
    return false;
}

static void insert_axis(View *view, Word extent, Word step) {
    Word place = view->rank++;
    while (place > 0 && llabs(view->steps[place - 1]) < llabs(step)) {
        view->extents[place] = view->extents[place - 1];
        view->steps[place] = view->steps[place - 1];
        place--;
    }
    view->extents[place] = extent;
    view->steps[place] = step;
    view->count *= extent;
    view->end += (extent - 1) * MAX(step, 0);
}

/* Rows that follow each other are one row. */
static void join_rows(View *view) {
    while (view->rank > 1) {
        Word last = view->rank - 1;
        if (view->steps[last - 1] != view->extents[last] * view->steps[last]) return;
        view->extents[last - 1] *= view->extents[last];
        view->steps[last - 1] = view->steps[last];
        view->rank--;
    }
}

static Word distinct_elements(const Geometry *geometry) {
    Word elements = 1;
    for (Word axis = 0; axis < geometry->rank; axis++) {
        if (shape_of(geometry)[axis] <= 0) return 0;
        if (strides_of(geometry)[axis]) elements *= shape_of(geometry)[axis];
    }
    return elements;
}

static View one_element(Copy *copy, const char *address, Word width) {
    return (View){.copy = copy, .first = address, .end = address + width, .width = width, .count = 1};
}

static View row_of(Copy *copy, const char *address, Word elements, Word bits) {
    View view = one_element(copy, address, MAX(bits / 8, 1));
    insert_axis(&view, bits < 8 ? (elements * bits + 7) / 8 : elements, view.width);
    return view;
}

/* Its count is 0 if there is nothing to read. A blocked format is read as its storage lies, and a type that is narrower
   than a byte as a row of bytes. */
View view_of(const Geometry *geometry, const char *address, Copy *copy) {
    Word bits = element_bits(geometry->dtype), elements = distinct_elements(geometry);
    if (!bits || !elements || !address || geometry->rank > MAX_RANK) return (View){.width = 1};
    if (!is_plain(geometry->format)) return row_of(copy, address, storage_elements(geometry), bits);
    const char *first = address + geometry->offset * bits / 8;
    if (bits < 8 || elements == 1) return row_of(copy, first, elements, bits);

    View view = one_element(copy, first, bits / 8);
    for (Word axis = 0; axis < geometry->rank; axis++) {
        Word extent = shape_of(geometry)[axis], stride = strides_of(geometry)[axis];
        if (extent > 1 && stride) insert_axis(&view, extent, stride * view.width);
    }
    join_rows(&view);
    return view;
}

static const char *address_of(const View *view, Word index) {
    const char *address = view->first;
    for (Word axis = view->rank - 1; axis >= 0; axis--) {
        address += index % view->extents[axis] * view->steps[axis];
        index /= view->extents[axis];
    }
    return address;
}

static bool download(const View *view, char *to, const char *from, size_t size) {
    return view->copy(to, size, from, size, DEVICE_TO_HOST) == 0;
}

/* A view with gaps is read through a window, since a copy for each of its rows would be slow. */
bool read_elements(const View *view, Word index, Word count, char *out) {
    Word row = view->extents[view->rank - 1];
    bool has_dense_rows = view->steps[view->rank - 1] == view->width;
    if (view->rank == 1 && has_dense_rows) return download(view, out, address_of(view, index), count * view->width);

    Word window_size = MIN(BLOCK_BYTES, 4 * count * view->width);
    char *window = zeroed(window_size);
    const char *from = NULL, *to = NULL;
    bool is_read = true;
    while (count && is_read) {
        Word run = has_dense_rows ? MIN(count, row - index % row) : 1;
        Word size = run * view->width;
        const char *address = address_of(view, index);
        if (address < from || address + size > to) {
            from = address;
            to = MIN(address + window_size, view->end);
            is_read = download(view, window, from, to - from);
        }
        memcpy(out, window + (address - from), size);
        out += size;
        index += run;
        count -= run;
    }
    free(window);
    return is_read;
}

// Sharing out work, and moving vectors to and from buffers.
//
// As in OpenCL's own manual, a function here stands for a family: N is a vector's width (nothing, for a
// scalar), T an element type, and I the signed integer of that size. A generated program holds a copy of each
// member that it calls. Blank lines separate functions, so none may hold one. min, max and clamp get vectors
// alone, since oclgrind misreads a scalar beside a vector there.

// This work-item's part of 0..count-1 along one dimension: from .lo up to .hi, in whole steps.
static int2 rs_share(uint dimension, int count, int step) {
    const size_t steps = ((size_t)count + step - 1) / step, items = get_global_size(dimension);
    const size_t each = (steps + items - 1) / items * step, first = get_global_id(dimension) * each;
    return (int2)((int)min(first, (size_t)count), (int)min(first + each, (size_t)count));
}

// first, first + 1, ... Lanes that would reach count repeat the last index.
static intN rs_lanesN(int first, int count) {
    const int steps[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return min(first + vloadN(0, steps), (intN)(count - 1));
}

static TN rs_gather_TN(global const T *buffer, intN at) {
    int places[N];
    T values[N];
    vstoreN(at, 0, places);
    for (int lane = 0; lane < N; lane++) values[lane] = buffer[places[lane]];
    return vloadN(0, values);
}

// What runs only at edges is kept out of line, which makes programs much quicker to build.
__attribute__((noinline, cold))
static TN rs_gather_edge_TN(global const T *buffer, intN at) { return rs_gather_TN(buffer, at); }

__attribute__((noinline, cold))
static TN rs_load_edge_TN(global const T *buffer, int at, int size) {
    return rs_gather_TN(buffer, max(rs_lanesN(at, size), (intN)0));
}

// A vector may run past the end of a row, into lanes that are not stored, but never out of the buffer.
static TN rs_load_TN(global const T *buffer, int at, int size) {
    return at >= 0 && at <= size - N ? vloadN(0, buffer + at) : rs_load_edge_TN(buffer, at, size);
}

__attribute__((noinline, cold))
static void rs_store_edge_TN(TN value, global T *buffer, int at, int count) {
    T values[N];
    vstoreN(value, 0, values);
    for (int lane = 0; lane < count; lane++) buffer[at + lane] = values[lane];
}

// Stores at most count lanes.
static void rs_store_TN(TN value, global T *buffer, int at, int count) {
    if (count >= N) vstoreN(value, 0, buffer + at);
    else rs_store_edge_TN(value, buffer, at, count);
}

// The index of np.pad's "reflect". One round is enough, unless the padding is wider than the array.
static intN rs_reflectN(intN index, int size) {
    do {
        index = max(index, -index);
        index = min(index, max(2 * size - 2, 1) - index);
    } while (any(index));
    return index;
}

// Updates that many work-items may make to one element, with OpenCL 1.2's 32-bit atomics alone. memory.cl
// explains T.

// A work-item that is alone in its group, as on a CPU, needs no atomic.
static void rs_count(local uint *bin, uint count) {
    if (get_local_size(0) == 1) *bin += count;
    else atomic_add(bin, count);
}

// A 64-bit sum, in two halves with the low one first. Whoever makes the low one wrap carries.
static void rs_atomic_add_T(global T *target, T value) {
    volatile global uint *halves = (volatile global uint *)target;
    const uint low = (uint)value, carry = atomic_add(halves, low) > ~low, high = (uint)(value >> 32) + carry;
    if (high) atomic_add(halves + 1, high);
}

// np.maximum or np.minimum.
static void rs_atomic_extreme(global float *target, float value, bool greatest, int zero) {
    volatile global int *bits = (volatile global int *)target;
    int seen = atomic_or(bits, 0), expected, wanted;
    do {
        expected = seen;
        const float old = as_float(seen);
        wanted = as_int(greatest ? rs_max_float(value, old, zero) : rs_min_float(value, old, zero));
    } while (wanted != expected && (seen = atomic_cmpxchg(bits, expected, wanted)) != expected);
}

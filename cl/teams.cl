// What the work-items of a team do together on a row. memory.cl explains T.
//
// A team is a power of two of neighbouring work-items in one work-group. Nothing here depends on the size of
// that group, so a device may choose any.

// As many work-items as are wanted, if the work-group has them.
static int rs_team_size(int wanted, int most) {
    return 1 << (31 - clz(clamp(wanted, 1, min((int)get_local_size(0), most))));
}

// How many of the first `rank` keys of two merged runs come from the first.
static uint rs_merge_split_T(global const T *a, uint a_count, global const T *b, uint b_count, uint rank) {
    uint low = rank - min(rank, b_count), high = min(rank, a_count);
    while (low < high) {
        const uint middle = (low + high) / 2;
        if (a[middle] <= b[rank - 1 - middle]) low = middle + 1;
        else high = middle;
    }
    return low;
}

// A member's share of merging each two sorted runs that start `width` apart. No run keeps more than `keep`
// keys. Of equal ones, the first run's come first. `places` go where their keys do, unless they are null.
static void rs_merge_runs_T(global const T *keys, global const int *places, global T *new_keys,
    global int *new_places, uint count, uint width, uint keep, uint member, uint team) {
    const uint run = min(width, keep), merged = min(2 * width, keep), pairs = (count - 1) / (2 * width) + 1;
    const uint total = (pairs - 1) * merged + min(merged, count - (pairs - 1) * 2 * width);
    const uint each = (total - 1) / team + 1, first = min(member * each, total);
    uint left = min(each, total - first), rank = first % merged;
    for (uint start = first / merged * 2 * width; left > 0; start += 2 * width, rank = 0) {
        const uint second = min(start + width, count), steps = min(merged - rank, left);
        const uint a_end = min(start + run, count), b_end = min(second + run, count);
        const uint taken = rs_merge_split_T(keys + start, a_end - start, keys + second, b_end - second, rank);
        uint a = start + taken, b = second + rank - taken;
        for (uint to = start + rank; to < start + rank + steps; to++) {
            const bool from_a = b == b_end || (a < a_end && keys[a] <= keys[b]);
            const uint from = from_a ? a : b;
            new_keys[to] = keys[from];
            if (places) new_places[to] = places[from];
            a += from_a, b += !from_a;
        }
        left -= steps;
    }
}

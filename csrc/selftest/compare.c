/* The comparison that manifest.py's Expected describes. */
#include "selftest.h"

#include <math.h>
#include <stdlib.h>

static int ascending(const void *first, const void *second) {
    const float a = *(const float *)first, b = *(const float *)second;
    return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

void compare(float *found, float *expected, size_t count, bool sort, output_result *result) {
    if (sort) qsort(found, count, sizeof *found, ascending);
    if (sort) qsort(expected, count, sizeof *expected, ascending);
    double product = 0, found_square = 0, expected_square = 0, difference = 0;
    for (size_t i = 0; i < count; i++) {
        const double a = found[i], b = expected[i];
        if (!isfinite(a) || !isfinite(b)) {
            if (a != b && !(isnan(a) && isnan(b))) difference = INFINITY;
            continue;
        }
        product += a * b, found_square += a * a, expected_square += b * b;
        if (fabs(a - b) > difference) difference = fabs(a - b);
    }
    const double norms = sqrt(found_square) * sqrt(expected_square);
    result->cosine = difference == 0 ? 1 : norms > 0 ? product / norms : found_square == expected_square;
    result->difference = difference;
    const bool is_close = result->cosine >= result->min_cosine && difference <= result->max_difference;
    result->outcome = is_close ? MATCHES : DIFFERS;
}

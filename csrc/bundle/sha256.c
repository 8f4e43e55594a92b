/* SHA-256, as FIPS 180-4 defines it. */
#include "sha256.h"

#include <stdio.h>
#include <string.h>

#include "files.h"

enum { BLOCK = 64 };

static const uint32_t START[8] = {
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
};
static const uint32_t ROUNDS[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

static uint32_t rotate(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

static void absorb_plainly(uint32_t state[8], const uint8_t *block) {
    uint32_t w[64];
    for (int i = 0; i < 16; i++, block += 4)
        w[i] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 | block[3];
    for (int i = 16; i < 64; i++)
        w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
               (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int i = 0; i < 64; i++) {
        const uint32_t first =
            h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + ROUNDS[i] + w[i];
        const uint32_t second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (c & (a ^ b)));
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    const uint32_t mixed[8] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++) state[i] += mixed[i];
}

#if defined(__aarch64__) && defined(__clang__)
#include <arm_neon.h>
#include <sys/auxv.h>

/* A model is hashed at every start, and these instructions do four rounds each. */
__attribute__((target("sha2"))) static void absorb_with_sha2(uint32_t state[8], const uint8_t *block) {
    uint32x4_t low = vld1q_u32(state), high = vld1q_u32(state + 4), w[4];
    for (int i = 0; i < 4; i++) w[i] = vreinterpretq_u32_u8(vrev32q_u8(vld1q_u8(block + 16 * i)));
#pragma unroll
    for (int i = 0; i < 16; i++) {
        const uint32x4_t added = vaddq_u32(w[i % 4], vld1q_u32(ROUNDS + 4 * i)), before = low;
        low = vsha256hq_u32(low, high, added);
        high = vsha256h2q_u32(high, before, added);
        w[i % 4] = vsha256su1q_u32(vsha256su0q_u32(w[i % 4], w[(i + 1) % 4]), w[(i + 2) % 4], w[(i + 3) % 4]);
    }
    vst1q_u32(state, vaddq_u32(low, vld1q_u32(state)));
    vst1q_u32(state + 4, vaddq_u32(high, vld1q_u32(state + 4)));
}

#define ABSORB (getauxval(AT_HWCAP) & 1 << 6 /* HWCAP_SHA2 */ ? absorb_with_sha2 : absorb_plainly)
#else
#define ABSORB absorb_plainly
#endif

/* Returns the bytes that were taken: all whole blocks. */
static size_t absorb(uint32_t state[8], const uint8_t *data, size_t size) {
    void (*const absorb_block)(uint32_t *, const uint8_t *) = ABSORB;
    for (size_t at = 0; size - at >= BLOCK; at += BLOCK) absorb_block(state, data + at);
    return size - size % BLOCK;
}

static rs_digest finish(uint32_t state[8], const uint8_t *rest, size_t size, uint64_t total) {
    const size_t taken = absorb(state, rest, size), left = size - taken;
    const size_t end = left + 9 > BLOCK ? 2 * BLOCK : BLOCK;
    uint8_t tail[2 * BLOCK] = {0};
    memcpy(tail, rest + taken, left);
    tail[left] = 0x80;
    for (size_t i = 0; i < 8; i++) tail[end - 1 - i] = (uint8_t)(total * 8 >> 8 * i);
    absorb(state, tail, end);
    rs_digest digest;
    for (int i = 0; i < 8; i++) snprintf(digest.hex + 8 * i, 9, "%08x", (unsigned)state[i]);
    return digest;
}

rs_digest rs_digest_of(const void *data, size_t size) {
    uint32_t state[8];
    return finish(memcpy(state, START, sizeof state), data, size, size);
}

rs_digest rs_digest_of_file(const char *path) {
    FILE *file = rs_open_regular(path);
    if (!file) return (rs_digest){""};
    uint32_t state[8];
    memcpy(state, START, sizeof state);
    uint8_t chunk[256 * BLOCK];
    uint64_t total = 0;
    size_t size;
    while ((size = fread(chunk, 1, sizeof chunk, file)) == sizeof chunk) total += absorb(state, chunk, size);
    const rs_digest digest = ferror(file) ? (rs_digest){""} : finish(state, chunk, size, total + size);
    fclose(file);
    return digest;
}

/* The functions that cannot be forwarded as they are. It follows embed.c in one source. */
#include <stdarg.h>

const char *aclGetRecentErrMsg(void) {
    const char *message = (const char *)forward("recent_message", (Slot[]){{0}});
    return message ? message : start_failure;
}

void aclAppLog(aclLogLevel level, const char *func, const char *file, uint32_t line,
               const char *format, ...) {
    char *text = NULL;
    va_list values;
    va_start(values, format);
    if (format && vasprintf(&text, format, values) < 0) text = NULL;
    va_end(values);
    forward("app_log", (Slot[]){{0}, {level}, {(int64_t)func}, {(int64_t)file}, {line}, {(int64_t)text}});
    free(text);
}

/* Programs convert whole tensors with these two, one element a call. */

typedef union {
    float value;
    uint32_t bits;
} Float32;

float aclFloat16ToFloat(aclFloat16 value) {
    uint32_t exponent = value >> 10 & 0x1F, fraction = value & 0x3FF;
    Float32 result;
    if (exponent == 0) result.value = fraction * 0x1p-24f;
    else result.bits = (exponent == 0x1F ? 0xFF : exponent + 127 - 15) << 23 | fraction << 13;
    result.bits |= (uint32_t)(value & 0x8000) << 16;
    return result.value;
}

/* Rounds to the nearest, and a tie to the even one. */
aclFloat16 aclFloatToFloat16(float value) {
    Float32 given = {value};
    uint32_t sign = given.bits >> 16 & 0x8000;
    given.bits &= 0x7FFFFFFF;
    if (given.bits > 0x7F800000) return sign | 0x7E00;
    if (given.value >= 65520.0f) return sign | 0x7C00;
    if (given.value < 0x1p-14f) {
        given.value += 0.5f; /* The sum's last bit is worth 2^-24, as a subnormal float16's is. */
        return sign | (given.bits & 0x7FF);
    }
    uint32_t rounded = given.bits + 0xFFF + (given.bits >> 13 & 1);
    return sign | ((rounded >> 13) - ((127 - 15) << 10));
}

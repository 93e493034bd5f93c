#include "tools/io/size_text.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define NOT_A_SIZE "is not a whole number of 0 or more"

typedef struct number {
    const char *whole;
    long whole_digits;
    const char *fraction;
    long fraction_digits;
    bool has_exponent;
    long exponent;
} number;

static bool split_number(const char *next, number *parts)
{
    parts->whole = next + (*next == '+');
    parts->whole_digits = (long)strspn(parts->whole, DIGITS);
    next = parts->whole + parts->whole_digits;
    parts->fraction = next + (*next == '.' || *next == ',');
    parts->fraction_digits = (long)strspn(parts->fraction, DIGITS);
    next = parts->fraction + parts->fraction_digits;
    parts->has_exponent = *next == 'e' || *next == 'E';
    if (parts->has_exponent) {
        next += 1 + (next[1] == '+');
        size_t digits = strspn(next, DIGITS);
        if (digits < 1 || digits > 3)
            return false;
        parts->exponent = strtol(next, NULL, 10);
        next += digits;
    }
    return parts->whole_digits > 0 && *next == '\0';
}

/* The digit at `place`, counting from the first of the integer part, or 0 beyond the last digit. */
static int digit_at(const number *parts, long place)
{
    if (place < parts->whole_digits)
        return parts->whole[place] - '0';
    place -= parts->whole_digits;
    return place < parts->fraction_digits ? parts->fraction[place] - '0' : 0;
}

const char *size_text_parse(const char *cell, int64_t *size)
{
    number parts = {0};
    if (!split_number(cell, &parts))
        return NOT_A_SIZE;
    if (!parts.has_exponent && parts.fraction_digits == 3 && parts.whole_digits <= 3 &&
        *parts.whole != '0')
        return "may have a decimal point or a thousands separator; write only digits";
    if (parts.fraction_digits > 0 && parts.fraction_digits < parts.exponent)
        return "may have been rounded; write all its digits";

    long point = parts.whole_digits + parts.exponent;
    for (long place = point; place < parts.whole_digits + parts.fraction_digits; place++)
        if (digit_at(&parts, place) != 0)
            return NOT_A_SIZE;
    *size = 0;
    for (long place = 0; place < point; place++)
        if (__builtin_mul_overflow(*size, 10, size) ||
            __builtin_add_overflow(*size, digit_at(&parts, place), size))
            return "does not fit 64 bits";
    return NULL;
}

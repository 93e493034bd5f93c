#include "codegen/loop/threefry.h"

#include "ir/threefry.h"

static loop_value *word_of(loop_function *fn, loop_value *pair, bool is_high)
{
    return loop_convert(fn, is_high ? loop_with_int(fn, LOOP_SHR, pair, 32) : pair, DG_UINT32);
}

static loop_value *rotated_left(loop_function *fn, loop_value *word, int by)
{
    return loop_binary(fn, LOOP_OR, loop_with_int(fn, LOOP_SHL, word, by),
                       loop_with_int(fn, LOOP_SHR, word, 32 - by));
}

loop_value *loop_threefry(loop_function *fn, loop_value *key, loop_value *counter)
{
    loop_value *keys[3] = {word_of(fn, key, false), word_of(fn, key, true)};
    keys[2] =
        loop_with_int(fn, LOOP_XOR, loop_binary(fn, LOOP_XOR, keys[0], keys[1]), THREEFRY_PARITY);
    loop_value *low = word_of(fn, counter, false);
    loop_value *high = word_of(fn, counter, true);
    for (int round = 0;; round++) {
        if (round % THREEFRY_ROUNDS_PER_KEY == 0) {
            int turn = round / THREEFRY_ROUNDS_PER_KEY;
            low = loop_binary(fn, LOOP_ADD, low, keys[turn % 3]);
            high = loop_binary(fn, LOOP_ADD, high,
                               loop_with_int(fn, LOOP_ADD, keys[(turn + 1) % 3], turn));
        }
        if (round == THREEFRY_ROUNDS)
            break;
        low = loop_binary(fn, LOOP_ADD, low, high);
        high = loop_binary(fn, LOOP_XOR, rotated_left(fn, high, threefry_rotation(round)), low);
    }
    return loop_binary(fn, LOOP_OR, loop_convert(fn, low, DG_UINT64),
                       loop_with_int(fn, LOOP_SHL, loop_convert(fn, high, DG_UINT64), 32));
}

/* The constants of Threefry-2x32-20, the counter-based generator of Salmon et al., "Parallel random
 * numbers: as easy as 1, 2, 3" (2011). The low half of a key, counter or result is its first word.
 */
#ifndef DIMGUARD_IR_THREEFRY_H
#define DIMGUARD_IR_THREEFRY_H

#define THREEFRY_ROUNDS 20
#define THREEFRY_ROUNDS_PER_KEY 4
#define THREEFRY_PARITY 0x1BD11BDA

static inline int threefry_rotation(int round)
{
    static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    return rotations[round % 8];
}

#endif

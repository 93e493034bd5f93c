"""Random Python expressions of the ints `a` and `b`."""

INTS = (0, 1, 2, 3, 5, 7, 8, 12, 100, -1, -2, -3, -8)
FLOATS = (0.1, 0.5, 0.25, 1.5, 2.0, 3.0, 0.3, 1e-3, 1e10, -0.7, -2.0, 0.0)

# I stands for an int, F for a float, B for a bool and N for any of them.
FORMS = {
    "I": (
        *(f"I {sign} I" for sign in ("+", "-", "*", "//", "//", "%", "%", "&", "|", "^")),
        *("-I", "~I", "abs(I)", "I ** 2", "I << 2", "I >> 1", "I << I % 5", "I >> I % 3"),
        *("divmod(I, I)[0]", "divmod(I, I)[1]", "round(I, -1)", "I.bit_length()", "I.real"),
        *("min(I, I)", "max(I, I)", "B + I", "B * I", "int(N)", "round(F)"),
        *("math.floor(F)", "math.ceil(F)", "math.trunc(F)"),
    ),
    "F": (
        *(
            form
            for sign in ("+", "-", "*", "*", "//", "%")
            for form in (f"F {sign} N", f"N {sign} F")
        ),
        *("N / N", "I / I", "I / I", "-F", "abs(F)", "float(N)", "math.sqrt(N)", "round(F, 1)"),
    ),
    "B": (
        *(f"N {sign} N" for sign in ("<", "<=", "==", "!=", ">", ">=")),
        *("B & B", "B | B", "B ^ B", "F.is_integer()"),
    ),
}


def expression(random, kind="N", depth=3):
    kind = random.choice("IIIFFB") if kind == "N" else kind
    if depth <= 0 or random.random() < 0.15:
        if kind == "I":
            return random.choice("ab") if random.random() < 0.6 else f"({random.choice(INTS)})"
        if kind == "F":
            return f"({random.choice(FLOATS)})"
    form = random.choice(FORMS[kind] if depth > 0 else ("I < I",))
    parts = (expression(random, each, depth - 1) if each in "IFBN" else each for each in form)
    return f"({''.join(parts)})"

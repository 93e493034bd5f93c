"""Each module here is one benchmark, or "row", of `./dev bench`.

It has a docstring, and a function `measure(settings)`.
"""

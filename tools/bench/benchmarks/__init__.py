"""Each module here is one benchmark of `./dev bench`.

It has a docstring, and a function `measure(settings)`.
"""

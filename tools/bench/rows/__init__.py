"""Each module here is a row of `./dev bench`: a docstring, and a function `measure(settings)`."""

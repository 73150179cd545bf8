"""The compiled hot loops, in Cython's pure-Python mode."""

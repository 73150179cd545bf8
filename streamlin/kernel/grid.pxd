cimport cython

@cython.final
cdef class Grid:
    cdef readonly object array
    cdef double* data
    cdef long long* ints
    cdef Py_ssize_t rows, stride

    cpdef reserve(self, Py_ssize_t rows, Py_ssize_t width)
    cdef _adopt(self, array)

from streamlin.kernel.grid cimport Grid
from streamlin.kernel.row cimport Lesson

cdef class Weights:
    cdef Grid values, squares
    cdef list planes
    cdef Py_ssize_t rows, columns
    cdef double rate
    cdef bint adaptive, steps_when_flat

    cdef resize(self, Py_ssize_t rows, Py_ssize_t columns)
    cdef double dot(self, Py_ssize_t size, long long* slots, double* x, Py_ssize_t column) noexcept
    cdef void score(self, Py_ssize_t size, long long* slots, double* x, double* scores) noexcept
    cdef void step(self, Py_ssize_t size, long long* slots, double* x, Lesson lesson,
                   double* gradients) noexcept

cimport cython
from streamlin.kernel.grid cimport Grid

cpdef enum:
    AVERAGE, LATEST, QUICK, WEAR, CELL

@cython.final
cdef class Terms:
    cdef readonly Grid table
    cdef readonly Py_ssize_t experts, rows, columns
    cdef object budget
    cdef bint hashed
    cdef Py_ssize_t size, limit
    cdef long long* starts
    cdef double* values
    cdef double* rates
    cdef Grid _starts, _values, _rates, _sums

    cdef resize(self, Py_ssize_t rows, Py_ssize_t columns)
    cdef clear(self, Py_ssize_t room)
    cdef void add(self, Py_ssize_t row, double value, double rate) noexcept
    cdef double* score(self) noexcept
    cdef double reach(self, Py_ssize_t column, Py_ssize_t expert, double* quick) noexcept
    cdef void step(self, Py_ssize_t column, Py_ssize_t expert, double gain, double curvature,
                   double quick_gain) noexcept

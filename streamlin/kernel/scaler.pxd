cimport cython
from streamlin.kernel.grid cimport Grid
from streamlin.kernel.row cimport Row

cpdef enum:
    CENTRE, FACTOR, COUNT, MEAN, SQUARES, REACH, SUM, SUM_SQUARES, SCALER_WIDTH

@cython.final
cdef class Scaler:
    cdef Grid moments, scaled
    cdef double events

    cdef resize(self, Py_ssize_t rows)
    cdef double* standardise(self, Row row) except *
    cdef double standardise_one(self, Py_ssize_t slot, double value) noexcept
    cdef void observe(self, Row row) noexcept
    cdef void observe_one(self, Py_ssize_t slot, double value) noexcept
    cdef void _refresh(self, double* cells) noexcept

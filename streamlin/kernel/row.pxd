cimport cython
from streamlin.kernel.grid cimport Grid
from streamlin.kernel.vocabulary cimport Vocabulary

@cython.final
cdef class Row:
    cdef Py_ssize_t size, capacity
    cdef long long* slots
    cdef double* values
    cdef Vocabulary vocabulary
    cdef object event
    cdef Grid _slots, _values
    cdef bint examined, in_order

    cdef reserve(self, Py_ssize_t size)
    cdef long long* scattered(self) noexcept

@cython.final
cdef class Lesson:
    cdef Py_ssize_t size
    cdef long long* columns
    cdef double* targets
    cdef double* weights
    cdef Grid _columns, _targets, _weights

    cdef reserve(self, Py_ssize_t size)

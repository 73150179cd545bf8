cimport cython
from streamlin.kernel.auto_terms cimport Terms
from streamlin.kernel.grid cimport Grid
from streamlin.kernel.vocabulary cimport CATEGORY, NUMBER, Vocabulary

cpdef enum:
    MOST_PRODUCTS = 128
    CROSSES = 32
    GAPS = 5

@cython.final
cdef class Fields:
    cdef Vocabulary vocabulary
    cdef readonly list chosen, members
    cdef dict leaders
    cdef Py_ssize_t slots, size, products
    cdef double damping
    cdef long long events, window
    cdef Grid leader, census, seats, pairs, picks, cuts, depths, salts, memory, tallies
    cdef Grid position
    cdef double* places
    cdef double* numbers

    cdef resize(self, Py_ssize_t slots)
    cdef void clear(self) noexcept
    cdef void combine(self, Terms terms, double product_rate, double cross_rate) noexcept
    cdef double freshness(self) noexcept
    cdef observe(self, Py_ssize_t size, long long* slots)

cimport cython
from streamlin.kernel.grid cimport Grid

cdef extern from *:
    void _prefetch "__builtin_prefetch"(void* address)

cpdef enum:
    NUMBER, CATEGORY, WORD

@cython.final
cdef class Vocabulary:
    cdef readonly list names
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t limit, indicators, number_buckets, indicator_buckets
    cdef Grid hashes, kinds, index
    cdef int shift

    cdef Py_ssize_t find(self, unsigned long long code, int kind) noexcept
    cdef void prefetch(self, unsigned long long code) noexcept
    cdef Py_ssize_t admit(self, unsigned long long code, int kind, name) except *
    cdef set_limit(self, Py_ssize_t limit)
    cdef unsigned long long _bucket(self, unsigned long long code, int kind) noexcept
    cdef long long* _cell(self, unsigned long long code) noexcept
    cdef _rebuild_index(self)

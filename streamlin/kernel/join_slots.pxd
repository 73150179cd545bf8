cimport cython

from streamlin.kernel.join_entry cimport p_entry

@cython.final
cdef class Slots:
    cdef readonly object entries, changed
    cdef readonly int used
    cdef p_entry entry
    cdef char* is_changed
    cdef double wait
    cdef unsigned long long salt
    cdef int shift, free, capacity, heap_size
    cdef int[2] heads, tails
    cdef object bucket_array, heap_array, after_array
    cdef int* buckets
    cdef int* heap
    cdef int* after

    cdef int first_like(self, unsigned long long high) noexcept
    cdef int insert(self, unsigned long long high, unsigned long long low) except -1
    cdef void release(self, int slot) noexcept
    cdef void schedule(self, int slot) noexcept
    cdef int take_due(self, double time) noexcept
    cdef int* _bucket(self, unsigned long long high) noexcept
    cdef void _link(self, int slot) noexcept
    cdef void _grow(self)
    cdef double _deadline(self, int slot) noexcept
    cdef bint _before(self, int first, int second) noexcept
    cdef void _push(self, int slot) noexcept
    cdef void _pop(self) noexcept

from streamlin.kernel.row cimport Lesson

cdef class Loss:
    cdef bint gradients(self, Lesson lesson, double* scores, double* out) noexcept
    cdef double slope(self, double score, double target) noexcept

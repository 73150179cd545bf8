from streamlin.kernel.row cimport Lesson, Row

cdef class Learner:
    cdef readonly Py_ssize_t rows, columns
    cdef public long long updates
    cdef bint calibrated

    cpdef resize(self, Py_ssize_t rows, Py_ssize_t columns)
    cdef score(self, Row row, double* scores)
    cdef rehearse(self, Row row, Lesson lesson, double* scores)
    cdef learn(self, Row row, Lesson lesson, double* scores)
    cdef double probability(self, double score) noexcept

cdef double sigmoid(double score) noexcept
cdef void softmax(double* scores, Py_ssize_t size, double* out) noexcept

cimport cython
from streamlin.kernel.grid cimport Grid
from streamlin.kernel.learner cimport sigmoid, softmax
from streamlin.kernel.row cimport Lesson

@cython.final
cdef class Target:
    cdef bint regression
    cdef Py_ssize_t columns, label
    cdef double value, weight, mean_weight, usual_weight

    cdef void aim(self, Lesson lesson, double level, double events) noexcept
    cdef void misses(self, double* scores, double* out) noexcept
    cdef double curvature(self, double miss, double error) noexcept
    cdef double gain(self, double miss, double error, double reach) noexcept

@cython.final
cdef class Blend:
    cdef Py_ssize_t size
    cdef double error, usual_error, events
    cdef readonly Grid shares, doubts, opinions
    cdef Grid scores, misses, spare

    cdef double* mix(self, Py_ssize_t columns) noexcept
    cdef void learn(self, Target target) noexcept
    cdef double* _inputs(self, Target target, double unit) noexcept

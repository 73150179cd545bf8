cimport cython
from streamlin.kernel.grid cimport Grid

@cython.final
cdef class Steps:
    cdef Grid cells
    cdef Py_ssize_t size

    cdef add(self, long long number, long long kind, double value)
    cdef predict(self, long long number, Py_ssize_t record, double share)
    cdef learn(self, long long number, double label)
    cdef expire(self, long long number)

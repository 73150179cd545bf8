cimport cython
from streamlin.kernel.grid cimport Grid

@cython.final
cdef class Outcomes:
    cdef Grid truths, guesses, weights, probabilities
    cdef Py_ssize_t size, n_classes
    cdef readonly list rejects

    cdef reserve(self, Py_ssize_t more, Py_ssize_t n_classes)
    cdef append(self, double truth, double guess, double weight, double* proba, Py_ssize_t known)

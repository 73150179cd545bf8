from streamlin.kernel.grid cimport Grid
from streamlin.kernel.learner cimport Learner
from streamlin.kernel.row cimport Lesson

cdef class Task:
    cdef readonly list classes
    cdef readonly Py_ssize_t columns
    cdef readonly bint is_single

    cdef double truth(self, label) except? -2
    cdef double truth_of_number(self, double label) except? -2
    cdef bint is_new(self, double truth) noexcept
    cpdef Task admit(self, label)
    cdef void teach(self, double truth, double weight, Lesson lesson) noexcept
    cdef void count(self, double truth, double weight) noexcept
    cdef double decide(self, double* scores) noexcept
    cdef void probabilities(self, Learner learner, double* scores, double* out) noexcept
    cdef answer(self, double guess)
    cdef dict distribution(self, double* proba)

cdef class Classes(Task):
    cdef Py_ssize_t limit
    cdef dict index
    cdef Grid small, counts
    cdef double total

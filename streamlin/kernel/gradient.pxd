cimport cython
from streamlin.kernel.grid cimport Grid
from streamlin.kernel.learner cimport Learner
from streamlin.kernel.losses cimport Loss
from streamlin.kernel.row cimport Lesson, Row
from streamlin.kernel.scaler cimport Scaler
from streamlin.kernel.vocabulary cimport Vocabulary
from streamlin.kernel.weights cimport Weights

@cython.final
cdef class Gradient(Learner):
    cdef Loss loss
    cdef Weights weights, prior
    cdef Scaler scaler, target
    cdef Vocabulary vocabulary
    cdef Grid gradients, spare, batch
    cdef double* x
    cdef long long* slots

    cdef _gather(self, Row row, Lesson lesson)

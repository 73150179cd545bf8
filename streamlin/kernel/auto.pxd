cimport cython
from streamlin.kernel.auto_blend cimport Blend, Target
from streamlin.kernel.auto_encoder cimport Encoder
from streamlin.kernel.auto_terms cimport AVERAGE, CELL, LATEST, QUICK, Terms
from streamlin.kernel.grid cimport Grid
from streamlin.kernel.learner cimport Learner
from streamlin.kernel.row cimport Lesson, Row
from streamlin.kernel.scaler cimport CENTRE, FACTOR
from streamlin.kernel.vocabulary cimport NUMBER, Vocabulary

cpdef enum:
    FULL, ADDITIVE, LINEAR, EXPERTS

cpdef enum:
    LAST_MISS, RECENT_MISS, LAST_LABEL, ECHOES

cpdef enum:
    STEADY, QUICKENED, LATEST_FULL, LATEST_LINEAR, ECHOED

@cython.final
cdef class Auto(Learner):
    cdef readonly Encoder encoder
    cdef readonly Blend steady, lively
    cdef Target target
    cdef Row row
    cdef double* sums
    cdef Grid echoes, spare, scored
    cdef Py_ssize_t scored_size
    cdef list first_labels
    cdef double level, events, freshness

    cdef bint _is_scored(self, Row row) except *
    cdef void _weigh(self) noexcept
    cdef double _nudge(self) noexcept
    cdef void _train(self, Py_ssize_t expert) noexcept
    cdef void _remember(self) noexcept

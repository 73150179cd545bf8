cimport cython
from streamlin.kernel.auto_fields cimport CROSSES, MOST_PRODUCTS, Fields
from streamlin.kernel.auto_terms cimport Terms
from streamlin.kernel.grid cimport Grid
from streamlin.kernel.row cimport Row
from streamlin.kernel.scaler cimport CENTRE, FACTOR, SCALER_WIDTH, Scaler
from streamlin.kernel.vocabulary cimport NUMBER, WORD, Vocabulary

cpdef enum:
    KNOTS = 13

@cython.final
cdef class Encoder:
    cdef readonly Vocabulary vocabulary
    cdef readonly Scaler scaler
    cdef readonly Fields fields
    cdef readonly Terms plain, knots, integers, hashed
    cdef readonly Grid ranks
    cdef Py_ssize_t slots, plain_slots, numbers
    cdef double clip
    cdef list owners

    cdef resize(self, Py_ssize_t slots, Py_ssize_t columns)
    cdef encode(self, Row row)
    cdef observe(self, Row row)

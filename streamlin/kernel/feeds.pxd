from streamlin.kernel.grid cimport Grid
from streamlin.kernel.reader cimport Reader
from streamlin.kernel.row cimport Row

cdef class Feed:
    cdef Reader reader
    cdef object rows
    cdef Py_ssize_t length

    cdef read(self, Py_ssize_t index, bint admitting)

cdef Feed open_feed(Reader reader, rows)

cimport cython
from streamlin.kernel.grid cimport Grid
from streamlin.kernel.row cimport Row
from streamlin.kernel.vocabulary cimport Vocabulary

@cython.final
cdef class Reader:
    cdef Row row
    cdef Vocabulary vocabulary
    cdef bint admitting, categorical
    cdef Py_ssize_t unknown, visited, depth
    cdef long long stamp
    cdef set categorical_codes
    cdef list path, keys
    cdef Grid key_codes, key_slots, stamps

    cdef begin(self, Py_ssize_t fields, bint admitting)
    cdef read(self, event, bint admitting)
    cdef remember(self, Py_ssize_t position, key)
    cdef field(self, Py_ssize_t position, value)
    cdef indexed(self, long long index, double value)
    cdef unsigned long long _key_code(self, unsigned long long code, key) except? 0
    cdef bint _is_categorical(self, unsigned long long code) except *
    cdef _value(self, unsigned long long code, value)
    cdef _nested(self, unsigned long long code, items, bint is_list)
    cdef _number(self, unsigned long long code, double value)
    cdef _text(self, unsigned long long code, str text, bint in_list)
    cdef bint _date(self, unsigned long long code, str text) except *
    cdef _words(self, unsigned long long code, str text)
    cdef _indicator(self, unsigned long long code, int kind, str mark, str text,
                    Py_ssize_t start, Py_ssize_t end)
    cdef _put(self, Py_ssize_t slot, double value)
    cdef _count(self, Py_ssize_t values)
    cdef _name(self)
    cdef _refuse(self, str problem, str reason)

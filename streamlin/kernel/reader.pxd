cimport cython
from streamlin.kernel.grid cimport Grid
from streamlin.kernel.row cimport Row
from streamlin.kernel.vocabulary cimport Vocabulary

cdef enum:
    KEY, PARENT, CODE, SLOT, CATEGORICAL, READING, START, END, UNKNOWN, WORDS, MEMO_WIDTH

@cython.final
cdef class Reader:
    cdef Row row
    cdef Vocabulary vocabulary
    cdef bint admitting, categorical, any_categorical
    cdef Py_ssize_t unknown, visited, depth
    cdef long long reading, stamp
    cdef set categorical_codes
    cdef list path, keys, texts
    cdef Grid memos, stamps, index_slots

    cdef begin(self, Py_ssize_t fields, bint admitting)
    cdef read(self, event, bint admitting)
    cdef _prefetch(self, dict event)
    cdef name_column(self, Py_ssize_t position, key)
    cdef column(self, Py_ssize_t position, value)
    cdef Py_ssize_t indexed(self, long long index, double value) except -1
    cdef _claim(self, Py_ssize_t count)
    cdef _fields(self, items, Py_ssize_t first, unsigned long long parent, Py_ssize_t depth,
                 bint inherited)
    cdef _memorise(self, Py_ssize_t position, key, unsigned long long parent, bint inherited)
    cdef _field(self, Py_ssize_t position, value, Py_ssize_t depth)
    cdef _text_field(self, Py_ssize_t position, str text)
    cdef _value(self, unsigned long long code, value)
    cdef _nested(self, unsigned long long code, items)
    cdef Py_ssize_t _number(self, unsigned long long code, double value) except -1
    cdef _text(self, unsigned long long code, str text, bint in_list)
    cdef bint _date(self, unsigned long long code, str text) except *
    cdef _words(self, unsigned long long code, str text)
    cdef _indicator(self, unsigned long long code, int kind, str mark, str text,
                    Py_ssize_t start, Py_ssize_t end)
    cdef void _put(self, Py_ssize_t slot, double value) noexcept
    cdef _name(self)
    cdef _refuse(self, str problem, str reason)

cdef enum:
    SPACE, LETTER, SYMBOL, IDEOGRAPH

cdef unsigned long long hash_mark(unsigned long long code, unsigned long long mark) noexcept
cdef unsigned long long hash_text(unsigned long long code, str text, Py_ssize_t start,
                                  Py_ssize_t end) noexcept
cdef unsigned long long hash_integer(unsigned long long code, long long number) noexcept
cdef bint spells_number(str text) noexcept
cdef bint looks_like_date(str text) noexcept
cdef bint is_plain(str text) noexcept
cdef bint is_free_text(str text) noexcept
cdef Py_ssize_t after_letters(str text, Py_ssize_t at) noexcept
cdef int character_kind(Py_UCS4 character) noexcept

# cython: language_level=3, boundscheck=True, wraparound=False, cdivision=True
"""The compiled reader of JSON lines, in Cython's pure-Python mode. `hatch_build.py` compiles it at install time.

It checks that each line is valid JSON, and writes the values at the wanted paths straight into arrays. It makes no
Python object for a value. It never judges a line to be bad: any line that it does not recognise is left for msgspec.

Bounds: a `Scanner` refuses text that does not end in LF. No JSON token holds a raw LF, and each loop below steps past
a byte only after it has seen that the byte belongs to a token, so no loop can leave the text. Comparisons of several
bytes check the length first, and Cython checks each index into the arrays.

The private methods take a position in the text and return the position after what they read, or 0 if they do not
recognise it.
"""

import json
from functools import lru_cache

import cython
from cython.cimports.cpython.conversion import PyOS_string_to_double
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Malloc
from cython.cimports.libc.math import INFINITY, NAN, fabs, floor, ldexp, rint
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memchr, memcmp

size = cython.typedef(cython.Py_ssize_t)

# One step of a wanted path. Its children are the nodes [first_child, stop_child), sorted by length and then by key.
Node = cython.struct(
    key=cython.p_const_char,
    length=size,
    is_plain=cython.bint,  # JSON can spell the key without an escape.
    index=size,  # The place in a list that the key names, or -1.
    first_child=size,
    stop_child=size,
    field=size,  # The row of `values` that it fills, or -1.
    is_stamp=cython.bint,
    is_label=cython.bint,
    seen_in=size,  # Where the last line that held it starts.
    first_guess=size,  # The child that came first last time, or 0.
    next_guess=size,  # The sibling that followed it last time, or 0.
)

DEEPEST = cython.declare(cython.int, 64)
MOST_POWER = cython.declare(cython.int, 280)  # Numbers of up to 19 digits are normal floats at any power up to this.
IS_PLAIN_TEXT = cython.declare(cython.uchar[256], [32 <= byte < 128 and byte not in b'"\\' for byte in range(256)])
EXACT_POWERS = cython.declare(cython.double[23], [float(int("1" + "0" * zeros)) for zeros in range(23)])
# 10 ** power, rounded down to 64 bits, is POWER_BITS[power + MOST_POWER] * 2 ** POWER_SHIFTS[power + MOST_POWER].
POWER_BITS = cython.declare(uint64_t[561])
POWER_SHIFTS = cython.declare(cython.int[561])


def _fill_powers(ten: object, headroom: object):
    for power in range(-MOST_POWER, MOST_POWER + 1):
        scaled = (ten ** (power + MOST_POWER) << headroom) // ten**MOST_POWER
        excess = scaled.bit_length() - 64
        POWER_BITS[power + MOST_POWER], POWER_SHIFTS[power + MOST_POWER] = scaled >> excess, excess - headroom


_fill_powers(10, 1024)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _high_product(a: uint64_t, b: uint64_t) -> uint64_t:
    """The upper 64 bits of a * b."""
    low: uint64_t = 0xFFFFFFFF
    cross: uint64_t = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32)
    return (a >> 32) * (b >> 32) + (cross >> 32) + (((a & low) * (b >> 32) + (cross & low)) >> 32)


@cython.cfunc
@cython.exceptval(check=False)
def _nearest_float(digits: uint64_t, power: size) -> cython.double:
    """The float nearest to digits * 10 ** power, or -1 if 64 bits of arithmetic cannot tell which that is."""
    if not digits >> 53 and -22 <= power <= 22:  # Both factors are exact, so the one operation rounds correctly.
        return digits / EXACT_POWERS[-power] if power < 0 else digits * EXACT_POWERS[power]
    if not digits or not -MOST_POWER <= power <= MOST_POWER:
        return -1
    shift: cython.int = POWER_SHIFTS[power + MOST_POWER] + 64
    while not digits >> 63:
        digits <<= 1
        shift -= 1
    # The true product lies in [product, product + 2). That settles the rounding, unless it is close to a tie.
    product: uint64_t = _high_product(digits, POWER_BITS[power + MOST_POWER])
    dropped: cython.int = 10 + (product >> 63)
    half: uint64_t = 1 << (dropped - 1)
    rest: uint64_t = product & (2 * half - 1)
    if half - 1 <= rest <= half:
        return -1
    return ldexp((product >> dropped) + (rest > half), shift + dropped)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_digit(byte: cython.uchar) -> cython.bint:
    return b"0" <= byte <= b"9"


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _after_spaces(text: cython.p_const_uchar, at: size) -> size:
    while text[at] <= b" " and text[at] in b" \t\r":
        at += 1
    return at


@cython.cfunc
@cython.exceptval(check=False)
def _after_string(text: cython.p_const_uchar, at: size) -> size:
    """`at` is the opening quote."""
    while at:
        at += 1
        while IS_PLAIN_TEXT[text[at]]:
            at += 1
        if text[at] == b'"':
            return at + 1
        at = _end_of_escape(text, at) if text[at] == b"\\" else _end_of_utf8(text, at)
    return 0


@cython.cfunc
@cython.exceptval(check=False)
def _end_of_escape(text: cython.p_const_uchar, at: size) -> size:
    """The position of the last byte of the escape that starts at `at`, or 0."""
    if text[at + 1] != b"u":
        return at + 1 if text[at + 1] in b'"\\/bfnrt' else 0
    digit: size
    for digit in range(at + 2, at + 6):
        if text[digit] not in b"0123456789abcdefABCDEF":
            return 0
    return at + 5


@cython.cfunc
@cython.exceptval(check=False)
def _end_of_utf8(text: cython.p_const_uchar, at: size) -> size:
    """The position of the last byte of the character that starts at `at`, or 0. The ranges are those of RFC 3629."""
    lead: cython.uchar = text[at]
    if not 0xC2 <= lead <= 0xF4:
        return 0
    least: cython.uchar = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    most: cython.uchar = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    last: size = at + 1 + (lead >= 0xE0) + (lead >= 0xF0)
    while at < last:
        at += 1
        if not least <= text[at] <= most:
            return 0
        least, most = 0x80, 0xBF
    return at


@lru_cache(maxsize=4096)
def _unescaped(token):
    return json.loads(token.decode()).encode("utf-8", "surrogatepass")


@cython.final
@cython.cclass
class Scanner:
    """Reads one block of lines. `nodes` is the tree of wanted paths, root first, as `json_columns` lays it out."""

    source: cython.const[cython.uchar][::1]
    text: cython.p_const_uchar
    length: size
    keys: list  # It keeps alive the bytes that the nodes point to.
    nodes: cython.pointer[Node]
    unit_ns: int64_t

    values: cython.double[:, ::1]
    row: size
    line: size
    has_stamp: cython.bint
    t_ns: int64_t
    stamp_span: size[2]
    label_span: size[2]

    # The last value that was read. A whole number of up to 19 digits also leaves those in `digits`.
    number: cython.double
    is_whole: cython.bint
    digits: uint64_t

    def __cinit__(self, source, nodes, unit_ns):
        """`unit_ns` is the nanoseconds in a unit of the stamps, or 0 if they are text."""
        self.source, self.length, self.unit_ns = source, len(source), unit_ns
        if not self.length or self.source[self.length - 1] != b"\n" or not nodes:
            raise ValueError("A scanner needs a root node, and text that ends in LF.")
        self.text = cython.address(self.source[0])
        self.keys = [bytes(node.key) for node in nodes]
        self.nodes = cython.cast(cython.pointer[Node], PyMem_Malloc(len(self.keys) * cython.sizeof(Node)))
        if not self.nodes:
            raise MemoryError
        for place, key in enumerate(self.keys):
            node = nodes[place]
            ours: cython.pointer[Node] = cython.address(self.nodes[place])
            ours.key, ours.length, ours.index, ours.field = key, len(key), node.list_index, node.field
            ours.is_plain, ours.is_stamp, ours.is_label = node.is_plain, node.is_stamp, node.is_label
            ours.first_child, ours.stop_child = node.children.start, node.children.stop
            ours.seen_in, ours.first_guess, ours.next_guess = -1, 0, 0
            if not 0 < ours.first_child <= ours.stop_child <= len(self.keys):
                raise ValueError("A node's children lie outside the tree.")

    def __dealloc__(self):
        PyMem_Free(self.nodes)

    def most_rows(self):
        """How many lines are long enough to be a row."""
        count: size = 0
        start: size = 0
        while start < self.length:
            stop: size = self._after_line(start)
            count += stop - start > 6
            start = stop
        return count

    def read(self, starts: int64_t[::1], t_ns: int64_t[::1], values: cython.double[:, ::1], spans: int64_t[:, :, ::1]):
        """Fill the arrays. Return the number of rows, and the starts of the lines that are left for a parser.

        `starts` and `t_ns` are [rows], and `values` is [fields, rows]. `spans` is [2, rows, 2]: where each stamp
        lies inside its quotes, and where each label's JSON lies. What a row does not have is an empty span.
        """
        self.values, self.row, self.line, others = values, 0, 0, []
        field: size
        end: size
        while self.line < self.length:
            at: size = _after_spaces(self.text, self.line)
            if self.text[at] == b"{" and self.row < starts.shape[0]:
                for field in range(values.shape[0]):
                    values[field, self.row] = NAN
                self.has_stamp = False
                for end in range(2):
                    self.stamp_span[end] = self.label_span[end] = self.line
                after: size = self._object(at, self.nodes, 0)
                if after and self.has_stamp and self.text[_after_spaces(self.text, after)] == b"\n":
                    starts[self.row], t_ns[self.row] = self.line, self.t_ns
                    for end in range(2):
                        spans[0, self.row, end], spans[1, self.row, end] = self.stamp_span[end], self.label_span[end]
                    self.row, self.line = self.row + 1, _after_spaces(self.text, after) + 1
                    continue
            if self.text[at] != b"\n":
                others.append(self.line)
            self.line = self._after_line(at)
        return self.row, others

    @cython.cfunc
    @cython.exceptval(check=False)
    def _after_line(self, at: size) -> size:
        return cython.cast(cython.p_const_uchar, memchr(self.text + at, b"\n", self.length - at)) - self.text + 1

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def _value(self, start: size, node: cython.pointer[Node], depth: cython.int) -> size:
        """`node` is NULL where nothing in the value is wanted."""
        first: cython.uchar = self.text[start]
        is_number: cython.bint = _is_digit(first) or (first == b"-" and _is_digit(self.text[start + 1]))
        stop: size
        if is_number:
            stop = self._number(start, node != cython.NULL)
        elif first == b'"':
            stop, self.number = _after_string(self.text, start), NAN
        elif first in b"{[":
            stop = self._object(start, node, depth + 1) if first == b"{" else self._list(start, node, depth + 1)
            self.number = NAN
        else:
            stop = self._word(start)
        if not node or not stop:
            return stop
        if node.seen_in == self.line:  # The key is repeated, which undoes all that its first value held.
            return 0
        node.seen_in = self.line
        if node.field >= 0:
            self.values[node.field, self.row] = self.number
        if node.is_label:
            self.label_span[0], self.label_span[1] = start, stop
        if node.is_stamp and is_number and self.unit_ns:
            self.has_stamp = self._stamp()
        elif node.is_stamp and first == b'"' and not self.unit_ns:
            self.has_stamp, self.stamp_span[0], self.stamp_span[1] = True, start + 1, stop - 1
        return stop

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _object(self, at: size, node: cython.pointer[Node], depth: cython.int) -> size:
        """Loggers keep their keys in one order, so the key that came here last time is tried before any search."""
        text: cython.p_const_uchar = self.text
        at = _after_spaces(text, at + 1)
        if text[at] == b"}":
            return at + 1
        no_guess: size = 0
        guess: cython.pointer[size] = cython.address(node.first_guess) if node else cython.address(no_guess)
        while text[at] == b'"' and depth < DEEPEST:
            child: cython.pointer[Node] = self.nodes + guess[0]
            stop: size = at + child.length + 2
            is_guess: cython.bint = guess[0] and child.is_plain and stop < self.length and text[stop - 1] == b'"'
            if not is_guess or memcmp(text + at + 1, child.key, child.length):
                stop, child = _after_string(text, at), cython.NULL
                found: size = self._find(node, at, stop) if node and stop else 0
                if found:
                    guess[0], child = found, self.nodes + found
            if child:
                guess = cython.address(child.next_guess)
            at = _after_spaces(text, stop)
            if not stop or text[at] != b":":
                return 0
            stop = self._value(_after_spaces(text, at + 1), child, depth)
            at = _after_spaces(text, stop)
            if not stop or text[at] != b",":
                return at + 1 if stop and text[at] == b"}" else 0
            at = _after_spaces(text, at + 1)
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _find(self, node: cython.pointer[Node], start: size, stop: size) -> size:
        """The child whose key is the string at [start, stop), or 0."""
        key: cython.p_const_char = cython.cast(cython.p_const_char, self.text + start + 1)
        length: size = stop - start - 2
        if memchr(key, b"\\", length):
            unescaped: bytes = _unescaped(self.text[start:stop])
            key, length = unescaped, len(unescaped)
        low: size = node.first_child
        high: size = node.stop_child
        while low < high:
            middle: size = (low + high) // 2
            order: size = length - self.nodes[middle].length or memcmp(key, self.nodes[middle].key, length)
            if not order:
                return middle
            if order < 0:
                high = middle
            else:
                low = middle + 1
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _list(self, at: size, node: cython.pointer[Node], depth: cython.int) -> size:
        at = _after_spaces(self.text, at + 1)
        if self.text[at] == b"]":
            return at + 1
        child: size = node.first_child if node else 0
        stop_child: size = node.stop_child if node else 0
        index: size = 0
        while depth < DEEPEST:
            while child < stop_child and self.nodes[child].index < index:
                child += 1
            is_wanted: cython.bint = child < stop_child and self.nodes[child].index == index
            stop: size = self._value(at, self.nodes + child if is_wanted else cython.NULL, depth)
            at = _after_spaces(self.text, stop)
            if not stop or self.text[at] != b",":
                return at + 1 if stop and self.text[at] == b"]" else 0
            at, index = _after_spaces(self.text, at + 1), index + 1
        return 0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def _number(self, start: size, is_wanted: cython.bint) -> size:
        """The caller has seen the first digit. `digits` wraps round after 19 of them, and is then not used."""
        text: cython.p_const_uchar = self.text
        first: size = start + (text[start] == b"-")
        at: size = first
        digits: uint64_t = 0
        while _is_digit(text[at]):
            digits, at = 10 * digits + (text[at] - 48), at + 1
        count: size = at - first
        if text[first] == b"0" and count > 1:
            return 0
        point: size = at
        power: size = 0
        if text[at] == b".":
            at += 1
            while _is_digit(text[at]):
                digits, at = 10 * digits + (text[at] - 48), at + 1
            power = point + 1 - at
            if not power:
                return 0
            count -= power
        if text[at] in b"eE":
            sign: size = -1 if text[at + 1] == b"-" else 1
            at += 1 + (text[at + 1] in b"+-")
            if not _is_digit(text[at]):
                return 0
            exponent: size = 0
            while _is_digit(text[at]):
                exponent, at = 10 * exponent + (text[at] - 48), at + 1
                if exponent > 9999:
                    return 0
            power += sign * exponent
        if not is_wanted:
            return at
        self.is_whole, self.digits = at == point and count <= 19, digits
        if self.is_whole:
            self.number = digits
            if first > start and digits:  # The integer -0 is 0.
                self.number = -self.number
            return at
        while count > 19 and text[first] in b"0.":  # Zeros in front take no room in `digits`.
            count, first = count - (text[first] == b"0"), first + 1
        self.number = _nearest_float(digits, power) if count <= 19 else -1
        if self.number < 0:
            end: cython.p_char = cython.NULL
            number: cython.p_const_char = cython.cast(cython.p_const_char, text + start)
            self.number = PyOS_string_to_double(number, cython.address(end), cython.NULL)
        elif text[start] == b"-":
            self.number = -self.number
        return at

    @cython.cfunc
    @cython.exceptval(check=False)
    def _word(self, at: size) -> size:
        """Python's json module writes NaN and Infinity, so they are read too."""
        return (
            self._is(at, b"null", 4, NAN)
            or self._is(at, b"true", 4, 1)
            or self._is(at, b"false", 5, 0)
            or self._is(at, b"NaN", 3, NAN)
            or self._is(at, b"Infinity", 8, INFINITY)
            or self._is(at, b"-Infinity", 9, -INFINITY)
        )

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def _is(self, at: size, word: cython.p_const_char, length: size, number: cython.double) -> size:
        self.number = number
        return at + length if at + length < self.length and not memcmp(self.text + at, word, length) else 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def _stamp(self) -> cython.bint:
        """Turn the last number into `t_ns`, rounding only its fraction. One near the limits of int64 is left."""
        if not fabs(self.number) * self.unit_ns < 9.2e18:
            return False
        if self.is_whole:
            self.t_ns = cython.cast(int64_t, self.digits) * (-self.unit_ns if self.number < 0 else self.unit_ns)
        else:
            whole: cython.double = floor(self.number)
            extra_ns: int64_t = cython.cast(int64_t, rint((self.number - whole) * self.unit_ns))
            self.t_ns = cython.cast(int64_t, whole) * self.unit_ns + extra_ns
        return True

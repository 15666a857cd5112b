"""A script's bytes to text as Python reads them, and fixed text back to bytes with nothing else changed."""

from __future__ import annotations

import codecs
import re
from collections import defaultdict, deque

from torchlint.files.code import Code, Unreadable, location_of

# PEP 263: a comment on the first line, or on the second after a blank line or another comment.
_CODING = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n|\r|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")
# Python drops the suffix of Emacs's `utf-8-unix` and `latin-1-dos`.
_SUFFIXED = re.compile(r"(utf-8|latin-1|iso-8859-1|iso-latin-1)(-.*)?")


class Script:
    """A Python file. Raises `Unreadable` where Python could not decode it."""

    def __init__(self, data: bytes) -> None:
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise Unreadable("The file is UTF-16, which Python cannot run. Save it as UTF-8")
        self._mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        self._data = data[len(self._mark) :]
        self._encoding = "utf-8" if self._mark else _declared_encoding(self._data)
        self.code = Code.script(decode(self._data, self._encoding))

    def with_code(self, code: Code) -> bytes:
        """The file with other text. Raises `UnicodeError` if its encoding cannot hold that."""
        if self.code.text().encode(self._encoding) == self._data:
            return self._mark + code.text().encode(self._encoding)
        data = self._respelled(code.text())
        if data.decode(self._encoding) != code.text():
            raise UnicodeError(f"{self._encoding} cannot be edited in place")
        return data

    def _respelled(self, text: str) -> bytes:
        """Some encodings, such as cp932, have two spellings of a character: each keeps the one that it had."""
        spellings: dict[str, deque[bytes]] = defaultdict(deque)
        decoder, start = codecs.getincrementaldecoder(self._encoding)(), 0
        for end in range(1, len(self._data) + 1):
            if character := decoder.decode(self._data[end - 1 : end]):
                spellings[character].append(self._data[start:end])
                start = end
        return b"".join(spellings[c].popleft() if spellings[c] else c.encode(self._encoding) for c in text)


def decode(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = data[: error.start].decode(encoding, "replace")
        reason = f"Byte 0x{data[error.start]:02x} is not valid {encoding}. Save the file as UTF-8"
        raise Unreadable(reason, location_of(before, len(before))) from None
    except (LookupError, ValueError):
        raise Unreadable(f"The coding line names `{encoding}`, which is not a text encoding") from None


def _declared_encoding(data: bytes) -> str:
    if not (coding := _CODING.match(data)):
        return "utf-8"
    name = coding[1].decode("ascii").lower().replace("_", "-")
    if suffixed := _SUFFIXED.fullmatch(name):
        return "utf-8" if suffixed[1] == "utf-8" else "latin-1"
    return name

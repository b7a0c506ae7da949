"""Spells any text in LaTeX so that it stays text, and so that a line can break in it."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
_LONGEST_WORD = 16
_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ",
        """alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho
        varsigma sigma tau upsilon varphi chi psi omega
        Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega""".split(),  # noqa: SIM905
        strict=True,
    )
)
_SIGNS = {"×": "times", "±": "pm", "·": "cdot", "≤": "leq", "≥": "geq", "≈": "approx", "→": "to"}
_LETTERS = dict(zip("ßæÆœŒøØłŁı", "ss ae AE oe OE o O l L i".split(), strict=True))  # noqa: SIM905
# TeX's accents, by the combining mark that each stands for.
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
_SPELLINGS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # these would extend a preceding \\
    **{character: rf"$\{name}$" for character, name in (_GREEK | _SIGNS).items()},
    **{character: rf"\{name}{{}}" for character, name in _LETTERS.items()},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),  # noqa: RUF001
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",  # The text font of pdflatex has only curly ones.
    "\N{MICRO SIGN}": r"$\mu$",
    "\N{MINUS SIGN}": "$-$",
    "\N{NO-BREAK SPACE}": "~",
    "°": r"$^\circ$",
    "…": r"\dots{}",
    # A box keeps each of these from forming a ligature with its neighbour.
    "<": r"\mbox{\textless}",
    ">": r"\mbox{\textgreater}",
    "–": r"\mbox{\textendash}",
    "—": r"\mbox{\textemdash}",
    "\N{LEFT SINGLE QUOTATION MARK}": r"\mbox{`}",
    "’": r"\mbox{'}",
    "“": r"\mbox{``}",
    "”": r"\mbox{''}",
}
CHARACTER_MACRO = [
    r"% \digitlabchar prints a character if the font has it, and otherwise its code point.",
    r"\providecommand{\digitlabchar}[2]"
    r"{\ifdefined\Umathchar\iffontchar\font`#1 #1\else#2\fi\else#2\fi}",
]


def _spelling(character: str) -> str | None:
    """Return how to write a character for every TeX engine, if the standard fonts have it."""
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if " " <= character <= "~":
        return character
    decomposed = unicodedata.normalize("NFD", character)
    letter, mark = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return rf"\{_ACCENTS[mark]}{{{letter}}}"
    return None


def _latex_character(character: str) -> str:
    if spelling := _spelling(character):
        return spelling
    code_point = f"{{[U+{ord(character):04X}]}}"
    return rf"\digitlabchar{{{character}}}{code_point}" if character.isprintable() else code_point


def length(text: str) -> int:
    """Count characters as if each were a digit. A wide one counts twice, and a code point more."""
    wide = re.findall(r"[^-0-9a-ln-vx-z .,:;/_()\[\]]", text)
    return len(text) + sum(1 if _spelling(character) else 9 for character in wide)


def packed(items: Iterable[T], size: Callable[[T], int], limit: int) -> list[list[T]]:
    """Divide items, in order, into groups within the limit. A larger item has a group to itself."""
    groups: list[list[T]] = [[]]
    for item in items:
        if groups[-1] and sum(map(size, [*groups[-1], item])) > limit:
            groups.append([])
        groups[-1].append(item)
    return groups


def pieces_of(text: str) -> list[str]:
    """Cut text wherever a line may break. A piece that ends a word keeps the space after it."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    text = re.sub(r"(?<![\w.-])-(?=\d)", "\N{MINUS SIGN}", text)
    pieces: list[str] = []
    for word in re.findall("[^ ]+ ?", text):
        is_long = length(word) > _LONGEST_WORD
        for part in re.findall(r".+?(?:[-_/=,]+ ?|$)", word) if is_long else [word]:
            pieces += map("".join, packed(part, length, _LONGEST_WORD))
    return pieces


def as_latex(text: str) -> str:
    source = ""
    for piece in pieces_of(text):
        if source and not source.endswith(" ") and piece != " ":
            source += r"\hspace{0pt}"
        source += "".join(map(_latex_character, piece))
    # Two hyphens would become a dash, and two commas a quotation mark.
    return re.sub(r"([-,])(?=\1)|(?<=-)-", r"\\mbox{\g<0>\\kern.05em}", source)

"""Spells any text in LaTeX so that it stays text, and estimates its width in ems."""

import re
import unicodedata
from collections.abc import Sequence

LONGEST_WORD = 8.0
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
# At least as wide as in Computer Modern, which is wider than most text fonts.
_WIDTHS = {
    character: width
    for characters, width in (
        ("ijl.,:;![]|", 0.31),
        (" \N{NO-BREAK SPACE}-", 0.35),
        ("frstI()", 0.41),
        ("0123456789acegoz/*_–", 0.51),
        ("bdhknpquvxy", 0.56),
        ("+\N{MINUS SIGN}", 0.79),
        ("MW—…→ÆŒ", 1.05),
    )
    for character in characters
}
_USUAL_WIDTH, _CODE_POINT_WIDTH = 0.85, 5.2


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


def width_of(text: str) -> float:
    return sum(
        _WIDTHS.get(character, _USUAL_WIDTH) if _spelling(character) else _CODE_POINT_WIDTH
        for character in text
    )


def pieces_of(text: str) -> list[str]:
    """Cuts text wherever a line may break. A piece that ends a word keeps the space after it."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    text = re.sub(r"(?<![\w.-])-(?=\d)", "\N{MINUS SIGN}", text)
    text = re.sub(r"(\[\S+,) (?=\S+\])", "\\1\N{NO-BREAK SPACE}", text)  # An interval stays whole.
    pieces = []
    for word in re.findall("[^ ]+ ?", text):
        if width_of(word) <= LONGEST_WORD:
            pieces.append(word)
            continue
        for part in re.findall(r".+?(?:[-_/=,]+ ?|$)", word):
            limit = LONGEST_WORD if width_of(part) <= LONGEST_WORD else LONGEST_WORD / 2
            pieces += map("".join, lines_of(part, limit))
    return pieces


def lines_of(pieces: Sequence[str], width: float) -> list[list[str]]:
    """Fills lines of that width with the pieces."""
    lines: list[list[str]] = []
    for piece in pieces:
        if lines and line_width([*lines[-1], piece]) <= width:
            lines[-1].append(piece)
        else:
            lines.append([piece])
    return lines


def line_width(pieces: Sequence[str]) -> float:
    return width_of("".join(pieces).rstrip(" "))


def as_latex(pieces: Sequence[str]) -> str:
    text = ""
    for piece in pieces:
        if text and not text.endswith(" "):
            text += r"\hspace{0pt}"
        text += "".join(map(_latex_character, piece))
    # Two hyphens would become a dash, and two commas a quotation mark.
    return re.sub(r"([-,])(?=\1)|(?<=-)-", r"\\mbox{\g<0>\\kern.05em}", text.rstrip(" "))

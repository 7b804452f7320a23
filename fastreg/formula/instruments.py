"""Finding the clause of a formula that names instruments: ``+ [p ~ z]``, or a last part ``| p ~ z``."""

from typing import NamedTuple

from fastreg.formula.syntax import Reader, Token

CLAUSE = "clause"  # the kind of token that is left in the place of a clause in brackets
USAGE = "as in y ~ x + [p ~ z] or y ~ x | p ~ z"


class Clause(NamedTuple):
    """The tokens on each side of the clause's ~. Each list has an end of its own."""

    endogenous: list[Token]
    instruments: list[Token]


def cut_clause(reader: Reader) -> Clause | None:
    """Take the clause out of a reader's tokens, if there is one."""
    tokens = reader.tokens
    tildes = [i for i, token in enumerate(tokens) if token.kind == "~"]
    if len(tildes) < 2:
        return None
    if len(tildes) > 2:
        reader.fail("list all the endogenous terms together, as in [p + q ~ z1 + z2]", tokens[tildes[2]])
    tilde = tildes[1]
    start = _boundary(tokens, range(tilde, tildes[0], -1), ("[", "|"))
    if start is None:
        reader.fail(f"a second ~ belongs to the instruments, {USAGE}", tokens[tilde])
    if tokens[start].kind == "|":
        end = len(tokens) - 1
        reader.tokens = _ended(tokens, 0, start)
    else:
        end = _boundary(tokens, range(tilde, len(tokens)), ("]",)) or reader.fail(
            "this [ is never closed", tokens[start]
        )
        after_effects = _boundary(tokens, range(start - 1, tildes[0], -1), ("|",)) is not None
        if (
            after_effects
            or tokens[start - 1].kind not in "~+"
            or tokens[end + 1].kind not in ("+", "-", "|", "end")
        ):
            reader.fail(f"the brackets must be a term of their own, {USAGE}", tokens[start])
        reader.tokens = [*tokens[:start], tokens[start]._replace(kind=CLAUSE), *tokens[end + 1 :]]
    return Clause(_ended(tokens, start + 1, tilde), _ended(tokens, tilde + 1, end))


def _boundary(tokens: list[Token], positions: range, kinds: tuple[str, ...]) -> int | None:
    """The first of these positions that holds such a token, outside any parentheses or brackets on the way."""
    depth = 0
    for position in positions:
        kind = tokens[position].kind
        if not depth and kind in kinds:
            return position
        depth += (kind in ("(", "[")) - (kind in (")", "]"))
    return None


def _ended(tokens: list[Token], start: int, end: int) -> list[Token]:
    return [*tokens[start:end], Token("end", "", tokens[end].start)]

"""A fit's fixed effects as plain JSON data. docs/saving.md describes the format."""

from typing import Any

from fastreg.data.effects import fields_of, records
from fastreg.estimators.fixed_effects import Absorbed, Coding, Recovered
from fastreg.formula.effects import Effect
from fastreg.frames.factors import objects
from fastreg.frames.levels import dump_level, load_level, plain
from fastreg.output.files import dump_array, load_array


def dump_absorbed(absorbed: Absorbed) -> dict[str, Any]:
    """The levels and their effects, and nothing by row."""
    sets = [
        {
            "variables": list(coding.effect.variables),
            "slopes": list(coding.effect.slopes),
            "levels": [[dump_level(plain(level)) for level in field] for field in fields_of(coding.levels)],
            "used": used,
            "origins": dump_array(coding.origins),
            "estimates": dump_array(recovered.estimates),
            "null": dump_array(recovered.null),
        }
        for coding, used, recovered in zip(
            absorbed.codings, absorbed.nlevels, absorbed.recovered, strict=True
        )
    ]
    return {"sets": sets, "rank": absorbed.rank, "between": absorbed.between}


def load_absorbed(saved: dict[str, Any]) -> Absorbed:
    """The inverse of `dump_absorbed`."""
    codings, recovered = zip(*map(_load_set, saved["sets"]), strict=True)
    nlevels = tuple(int(own["used"]) for own in saved["sets"])
    return Absorbed(codings, nlevels, int(saved["rank"]), float(saved["between"]), recovered)


def _load_set(saved: dict[str, Any]) -> tuple[Coding, Recovered]:
    effect = Effect(tuple(saved["variables"]), tuple(saved["slopes"]))
    levels = records([objects(list(map(load_level, field))) for field in saved["levels"]])
    width, count = 1 + len(effect.slopes), len(levels)
    return (
        Coding(effect, levels, load_array(saved["origins"], width - 1, count)),
        Recovered(load_array(saved["estimates"], width, count), load_array(saved["null"], width, count, -1)),
    )


def from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held one factor, all of whose levels were used."""
    count = len(saved["levels"])
    factor = {"variables": [saved["name"]], "levels": [saved["levels"]], "estimates": saved["effects"]}
    factor |= {"used": count, "slopes": [], "origins": [], "null": []}
    return {"sets": [factor], "rank": count, "between": saved["between"]}

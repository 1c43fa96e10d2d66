"""Random amendments and typos, applied to a built-in protocol's TOML document."""

import copy
import tomllib
from functools import cache

import tomli_w

from protocol.catalog import BUILT_IN_PROTOCOLS, load_protocol

RULE_TABLES = ("dosing", "safety", "breath")


@cache
def read_document(name):
    """Return protocol `name` with every default in RULE_TABLES made explicit, so that any can be mistyped."""
    document, plan = tomllib.loads(BUILT_IN_PROTOCOLS[name].read_text()), load_protocol(name).plan
    return document | {table: getattr(plan, table).model_dump() for table in RULE_TABLES}


def load_document(document, directory):
    (path := directory / "edited.toml").write_text(tomli_w.dumps(document))
    return load_protocol(str(path))


def make_amendment(name, rng):
    document = copy.deepcopy(read_document(name))
    steps = document.get("steps") or document["visits"][-1]["steps"]
    match rng.integers(7):
        case 0:
            document["dosing"]["spirit_percent"] = 95
        case 1:
            for arm in document.get("arms", []):
                arm["targets_g_per_l"] = [max(0.2, target / 2) for target in arm.get("targets_g_per_l", [])]
            for treatment in document.get("treatments", []):
                treatment["target_g_per_l"] = treatment.get("target_g_per_l", 0) / 2
        case 2:
            document["safety"]["max_dose_g"] = 25
        case 3:
            document["safety"]["release_g_per_l"] = 0.05
        case 4:
            document["safety"]["min_age"] = 40
        case 5:
            document.setdefault("blinding", {})["hold_min"] = 420
        case _:
            next(step for step in steps if step["do"] == "eligibility")["checklist"].append("They have eaten")
    return document


def make_typo(name, rng):
    """Shift the decimal point of one number, or drop, double, transpose or replace a digit."""
    document = copy.deepcopy(read_document(name))
    locations = list(iter_numbers(document))
    if rng.random() < 0.75:
        locations = [location for location in locations if location[0] not in ("steps", "visits", "subjects")]
    _, container, key = locations[rng.integers(len(locations))]
    text = f"{container[key]:g}"
    indices = [index for index, character in enumerate(text) if character.isdigit()]
    index = rng.choice(indices)
    typos = [
        f"{container[key] * 10:g}",
        f"{container[key] / 10:g}",
        text[:index] + text[index + 1 :] or "0",
        text[:index] + text[index] + text[index:],
        text[:index] + text[index : index + 2][::-1] + text[index + 2 :],
        text[:index] + str(rng.integers(10)) + text[index + 1 :],
    ]
    value = float(
        rng.choice([typo for typo in typos if float(typo) != container[key]] or ["1"])
    )  # 0 may have none
    container[key] = int(value) if value.is_integer() else value
    return document


def iter_numbers(node, root_key=None):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, dict | list):
            yield from iter_numbers(value, root_key or key)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            yield root_key or key, node, key

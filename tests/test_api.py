"""docs/api.md lists every public name, with the signature that it has."""

import inspect
import re
from functools import reduce
from pathlib import Path

import lirpg

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
# Each name in the first column of a table, and its arguments or "".
LISTED = {
    name: arguments
    for cell in re.findall(r"^\| (`.*?`) \|", PAGE, re.M)
    for name, arguments in re.findall(r"`([\w.]+)(\(.*?\))?`", cell)
}
AGENT = lirpg.load(Path(__file__).parent / "agent/format_1/ppo-lirpg")
ROOTS = {"lirpg": lirpg, "agent": AGENT, "term": lirpg.Term(), "optimizer": lirpg.meta.SGD(1)}


def named(name):
    root, *path = name.split(".")
    return reduce(getattr, path, ROOTS[root])


def exported(name):
    yield name
    if inspect.ismodule(module := named(name)):
        for member in module.__all__:
            yield from exported(f"{name}.{member}")


def arguments(thing):
    """As the page writes them: with no annotations, and not at all for an exception."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, BaseException)):
        return ""
    parameters = inspect.signature(thing).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def test_the_page_lists_every_public_name_and_no_other():
    public = {*exported("lirpg")} - {"lirpg"}
    public |= {f"agent.{name}" for name in dir(AGENT) if not name.startswith("_")}
    assert {name for name in LISTED if name.startswith(("lirpg.", "agent."))} == public


def test_each_signature_is_the_true_one():
    assert {name: arguments(named(name)) for name in LISTED} == LISTED

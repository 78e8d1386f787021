"""What the path of a monitor file says: the seed, the method, and which copy of an environment."""

import os
import re
from pathlib import Path

_END = r"(?![0-9a-z]|\.[0-9])"
_SEED = re.compile(r"(?<![a-z])seed[-_= ]?([0-9]+)(?![0-9])", re.I)
# In order of how surely each is a seed. The 3 of 0.003, of 1e-3 and of td3 is none.
_SEEDS = (
    _SEED,
    re.compile(rf"(?<![a-z])(?:run|s)[-_= ]?([0-9]+){_END}", re.I),
    re.compile(r"(?<![a-z0-9.=])(?<![0-9]e-)([0-9]+)$", re.I),
    re.compile(r"^([0-9]+)(?=[-_ ][a-z])", re.I),
)
_COPY = re.compile(rf"(?<![a-z])(?:env|rank|worker|proc|process)[-_= ]?[0-9]+{_END}", re.I)
_EVALUATION = r"eval(?:uation)?s?"
_JOINTS = "._- "


def own_name(file: Path) -> str:
    return re.sub(r"(?i)(monitor)?\.csv$", "", file.name).rstrip(_JOINTS)


def place_of(file: Path) -> Path:
    """The path of a run, if this file is all of it."""
    return Path(os.path.abspath(file)).parent / own_name(file)


def place_of_copies(file: Path) -> Path:
    """The same path without the number that a vector environment gives each of its copies."""
    folder, name = Path(os.path.abspath(file)).parent, own_name(file)
    if not name and _COPY.fullmatch(folder.name):
        return folder.parent
    rest = _COPY.sub("", name)
    unnumbered = re.sub(r"(?:^|[-_ ])[0-9]+$", "", rest)
    if name.isdigit() or (rest == name and _SEED.search(unnumbered)):
        rest = unnumbered
    return folder / rest.strip(_JOINTS)


def evaluated(file: Path) -> Path | None:
    """If a file is named as an evaluation's, the folder under which the training would be."""
    folder = Path(os.path.abspath(file)).parent
    if re.search(rf"(?i)(?<![a-z]){_EVALUATION}(?![a-z])", own_name(file)):
        return folder
    named = re.compile(rf"(?i){_EVALUATION}(?:[-_ ]?(?:logs?|envs?|monitors?))?[-_ ]?[0-9]*")
    return next((one.parent for one in (folder, folder.parent) if named.fullmatch(one.name)), None)


def seed_and_method(place: Path, task: str, shared: int) -> tuple[int, Path, bool]:
    """The seed, the rest of the path without the task, and whether the seed is only a bare number.

    The first `shared` parts are those of every run, so a seed among them tells none apart.
    """
    path = place.as_posix().replace(task.replace("/", "-"), "")
    parts = path.replace(task, "/" * task.count("/")).split("/")
    last = range(len(parts) - 1, max(-1, len(parts) - 3), -1)  # its name, and the folder above it
    tries = [(index, _SEED) for index in reversed(range(shared, len(parts)))]
    tries += [(index, pattern) for index in last for pattern in _SEEDS]
    seed, bare = 0, False
    for index, pattern in tries:
        if found := pattern.search(parts[index]):
            seed, bare = int(found[1]), found[0] == found[1] and index == len(parts) - 1
            before, after = parts[index][: found.start()], parts[index][found.end() :]
            parts[index] = before + after.lstrip(_JOINTS)
            break
    return seed, Path("/", *(part.strip(_JOINTS) for part in parts)), bare

"""State as the few types that `torch.load(weights_only=True)` opens, and back."""

import io
import random
from collections import deque
from typing import Any

import numpy as np
import torch

_TAG = "__lirpg__"
RECORDS: dict[str, Any] = {}  # the named tuples that come back as they were


def pack(value: Any, lossless: bool = False) -> Any:
    """Raises TypeError for an object that only a pickle could hold.

    A named tuple that is not in RECORDS loses its names, or with `lossless` is refused.
    """
    if lossless and isinstance(value, np.number | np.bool_):
        return _TAG, value.dtype.str, value.tobytes().hex()  # a tuple, since it may be a key
    if isinstance(value, np.generic):
        if isinstance(value := value.item(), np.generic):
            raise TypeError(f"a {type(value).__name__} is not plain data")
        return pack(value)
    # These two are pickled in ways that torch does not read. Tuples, since they may be keys.
    if type(value) is bytes and not value:
        return _TAG, "bytes", ""
    if type(value) is int and value.bit_length() > 1024:
        return _TAG, "int", hex(value)
    if value is None or type(value) in (bool, int, float, complex, str, bytes):
        return value
    if isinstance(value, torch.Tensor):
        # torch saves all that a view is a part of, which in a population is every member's.
        whole = value.layout != torch.strided or value.nbytes >= value.untyped_storage().nbytes()
        return value.detach().cpu() if whole else value.detach().cpu().clone()
    if isinstance(value, np.ndarray):
        return {
            _TAG: "array",
            "value": torch.from_numpy(np.require(value, requirements=["C", "W"])),
        }
    if isinstance(value, np.random.Generator):
        return {_TAG: "generator", "value": pack(value.bit_generator.state)}
    if isinstance(value, np.random.RandomState):
        return {_TAG: "legacy generator", "value": pack(value.get_state(legacy=False))}
    if type(value) is random.Random:
        return {_TAG: "random", "value": value.getstate()}
    if isinstance(value, set):
        return {_TAG: "set", "value": [pack(item, lossless) for item in value]}
    if isinstance(value, deque):
        return {
            _TAG: "deque",
            "value": [pack(item, lossless) for item in value],
            "limit": value.maxlen,
        }
    if isinstance(value, dict):
        return {pack(key, lossless): pack(item, lossless) for key, item in value.items()}
    if isinstance(value, list):
        return [pack(item, lossless) for item in value]
    if RECORDS.get(name := type(value).__name__) is type(value):
        return {_TAG: "record", "name": name, "value": pack(list(value), lossless)}
    if type(value) is tuple or (isinstance(value, tuple) and not lossless):
        return tuple(pack(item, lossless) for item in value)
    raise TypeError(f"a {type(value).__name__} is not plain data")


def unpack(value: Any) -> Any:
    match value:
        case (str(tag), "int", str(digits)) if tag == _TAG:
            return int(digits, 16)
        case (str(tag), str(kind), str(digits)) if tag == _TAG:
            data = bytes.fromhex(digits)
            return data if kind == "bytes" else np.frombuffer(data, kind)[0]
    if isinstance(value, list | tuple):
        return type(value)(unpack(item) for item in value)
    if not isinstance(value, dict):
        return value
    match value.get(_TAG):
        case "array":
            return value["value"].numpy()
        case "generator":
            return generator_at(unpack(value["value"]))
        case "legacy generator":
            return legacy_generator_at(unpack(value["value"]))
        case "random":
            (generator := random.Random()).setstate(value["value"])
            return generator
        case "record":
            return RECORDS[value["name"]](*unpack(value["value"]))
        case "set":
            return set(unpack(value["value"]))
        case "deque":
            return deque(unpack(value["value"]), value["limit"])
    return {unpack(key): unpack(item) for key, item in value.items()}


def generator_at(state: dict[str, Any]) -> np.random.Generator:
    kinds = {"PCG64": np.random.PCG64, "MT19937": np.random.MT19937}
    kinds |= {"PCG64DXSM": np.random.PCG64DXSM, "Philox": np.random.Philox}
    bits = kinds.get(state["bit_generator"], np.random.SFC64)()
    bits.state = state
    return np.random.Generator(bits)


def legacy_generator_at(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(generator_at(state).bit_generator)
    generator.set_state(state)
    return generator


def to_bytes(packed: Any) -> bytes:
    """Bytes share nothing with their source, and cross between processes as tensors do not."""
    torch.save(packed, file := io.BytesIO())
    return file.getvalue()


def from_bytes(data: bytes) -> Any:
    return unpack(torch.load(io.BytesIO(data), weights_only=True))

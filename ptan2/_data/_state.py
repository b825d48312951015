"""Rewrite state into the few types that `torch.load(weights_only=True)` accepts, and back."""

import dataclasses
from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from ptan2.errors import InputError
from ptan2.records import Experience, ExperienceFirstLast, Rollout

RESTART_WARNING = "This env's state cannot be saved, so its open episodes restart."

_KIND = "__ptan2__"
_RECORDS = (Experience, ExperienceFirstLast, Rollout)
_PLAIN = (type(None), bool, int, float, str, bytes)
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
# A smaller array is copied, since torch.save gives each tensor a file entry of its own.
_SHARE_BYTES = 4096
_LONG_LIST = 64

# By id, each array that has been packed and its packed form. Holding the array keeps its id taken.
_Seen = dict[int, tuple[object, object]]


def pack(value: object) -> Any:
    """Like a module's `state_dict`, the result shares memory with large arrays and tensors."""
    return _pack(value, {})


def unpack(value: object, copy: bool = True) -> Any:
    """Undo `pack`. With `copy=False` arrays are views, for a caller that copies them itself."""
    return _unpack(value, copy, {})


def state_of(part: object) -> Any:
    """The state of a part that users may supply, and so may have none."""
    return part.state_dict() if hasattr(part, "state_dict") else None


def restore(part: object, state: object) -> None:
    if state is None:
        return
    if not hasattr(part, "load_state_dict"):
        raise InputError(f"There is saved state for the {type(part).__name__}, which keeps none.")
    part.load_state_dict(state)


def record_type(name: str) -> type:
    """Find a record class among those that are already defined. Nothing is imported."""
    found = [kind for kind in _record_types(*_RECORDS) if kind.__qualname__ == name]
    if not found:
        raise InputError(f"The saved state holds {name} records. Define that class before loading.")
    return found[-1]


def _record_types(*roots: type) -> Iterator[type]:
    for root in roots:
        yield root
        yield from _record_types(*root.__subclasses__())


def make_record(kind: type, values: Mapping[str, object]) -> Any:
    """Fill a frozen record without running its constructor, which has run once already."""
    record: Any = object.__new__(kind)
    for name, value in values.items():
        object.__setattr__(record, name, value)
    return record


def _pack(value: Any, seen: _Seen) -> Any:
    kind = type(value)
    if kind is bytes and not value:  # Pickled as a call, which weights_only refuses.
        return {_KIND: "empty bytes"}
    if kind in _PLAIN:
        return value
    if isinstance(value, torch.Tensor):
        return value.detach()
    if kind is list and len(value) >= _LONG_LIST and not all(type(x) is bytes for x in value):
        return _pack_by_kind(value, seen)
    if kind in (list, tuple):
        return kind(_pack(item, seen) for item in value)
    if kind is dict and _KIND not in value and all(type(key) is str for key in value):
        return {key: _pack(item, seen) for key, item in value.items()}
    if kind in (dict, OrderedDict):
        return {_KIND: kind.__name__, "items": _pack(list(value.items()), seen)}
    if kind in (deque, set):
        limit = getattr(value, "maxlen", None)
        return {_KIND: kind.__name__, "items": _pack(list(value), seen), "limit": limit}
    if kind is np.ndarray or isinstance(value, np.generic):
        # One record's next state is another's state: keep them one array.
        if id(value) not in seen:
            seen[id(value)] = (value, _pack_array(value, seen))
        return seen[id(value)][1]
    if kind is np.random.Generator:
        return {_KIND: "generator", "state": _pack(value.bit_generator.state, seen)}
    if isinstance(value, _RECORDS):
        values = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
        return {_KIND: "record", "type": kind.__qualname__, "values": _pack(values, seen)}
    raise TypeError(
        f"Cannot save a {kind.__module__}.{kind.__qualname__}. State may hold arrays, tensors, "
        "scalars, strings, ptan2 records, and lists, tuples, dicts, sets and deques of them."
    )


def _pack_array(value: np.ndarray | np.generic, seen: _Seen) -> dict[str, Any]:
    array = np.asarray(value)
    data: object
    if array.dtype.names:
        raise TypeError(f"Cannot save an array of the structured dtype {array.dtype}.")
    if array.dtype.hasobject:
        data = _pack(list(array.flat), seen)
    elif array.nbytes < _SHARE_BYTES:
        data = array.tobytes().hex()
    else:
        data = torch.from_numpy(
            np.require(array, requirements=["C", "W"]).reshape(-1).view(np.uint8)
        )
    kind = "scalar" if isinstance(value, np.generic) else "array"
    return {_KIND: kind, "dtype": array.dtype.str, "shape": array.shape, "data": data}


def _pack_by_kind(items: list[Any], seen: _Seen) -> dict[str, Any]:
    """A long list as a few arrays. Item by item, a buffer would take many times its own memory."""
    kinds: dict[Any, int] = {}
    order = np.fromiter((kinds.setdefault(_kind_of(x), len(kinds)) for x in items), np.int32)
    groups: list[list[Any]] = [[] for _ in kinds]
    for item, group in zip(items, order.data, strict=True):
        groups[group].append(item)
    packed = [_pack_group(*pair, seen) for pair in zip(kinds, groups, strict=True)]
    return {_KIND: "list", "order": _pack_array(order, seen), "groups": packed}


def _kind_of(item: Any) -> tuple[Any, ...]:
    kind = type(item)
    if kind is np.ndarray or isinstance(item, np.generic):
        if item.dtype.kind in "biuf" and item.nbytes < _SHARE_BYTES:
            return ("arrays" if kind is np.ndarray else "scalars"), item.dtype, item.shape
    elif kind is float:
        return ("floats",)
    elif kind is tuple:
        return "tuples", len(item)
    elif kind is dict and all(type(key) is str for key in item):
        return "dicts", tuple(item)
    elif isinstance(item, Experience | ExperienceFirstLast):
        return "records", kind
    return ("nones" if item is None else "others",)


def _pack_group(kind: tuple[Any, ...], items: list[Any], seen: _Seen) -> list[Any]:
    """[kind, how to rebuild the items, their content]."""
    match kind:
        case ("nones",):
            return ["nones", len(items), None]
        case ("floats",) | ("scalars", _, _):
            return [kind[0], None, _pack_array(np.array(items), seen)]
        case ("arrays", _, _):
            ids = np.fromiter(map(id, items), np.uint64)
            _, firsts, which = np.unique(ids, return_index=True, return_inverse=True)
            # In the order of first use, so that the result does not depend on addresses.
            distinct = np.array([items[i] for i in np.sort(firsts).data])
            which = firsts.argsort().argsort()[which]
            return ["arrays", _pack_array(which, seen), _pack_array(distinct, seen)]
        case ("tuples", _):
            return ["tuples", len(items), _pack([x for item in items for x in item], seen)]
        case ("dicts", keys):
            values = [x for item in items for x in item.values()]
            return ["dicts", (len(items), keys), _pack(values, seen)]
        case ("records", record):
            names = tuple(field.name for field in dataclasses.fields(record))
            values = [getattr(item, name) for item in items for name in names]
            return ["records", (record.__qualname__, names), _pack(values, seen)]
    return ["others", None, [_pack(item, seen) for item in items]]


def _unpack_group(kind: str, layout: Any, content: Any) -> Iterator[Any]:
    match kind:
        case "nones":
            return iter([None] * layout)
        case "floats":
            content = content.tolist()
        case "arrays":
            distinct = [content[i, ...].copy() for i in range(len(content))]
            return (distinct[i] for i in layout)
        case "tuples":
            return map(tuple, _split(content, layout))
        case "dicts":
            return (dict(zip(layout[1], row, strict=True)) for row in _split(content, layout[0]))
        case "records":
            record, names = record_type(layout[0]), layout[1]
            rows = _split(content, len(content) // len(names))
            return (make_record(record, dict(zip(names, row, strict=True))) for row in rows)
    items: Iterator[Any] = iter(content)
    return items


def _split(values: list[Any], count: int) -> Iterator[list[Any]]:
    width = len(values) // count
    return (values[i * width : (i + 1) * width] for i in range(count))


def _unpack(value: Any, copy: bool, seen: dict[int, np.ndarray]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_unpack(item, copy, seen) for item in value)
    if not isinstance(value, dict):
        return value
    match value.get(_KIND):
        case None:
            return {key: _unpack(item, copy, seen) for key, item in value.items()}
        case "empty bytes":
            return b""
        case "list":
            groups = [_unpack_group(*group) for group in _unpack(value["groups"], copy, seen)]
            return [next(groups[i]) for i in _unpack(value["order"], copy, seen).tolist()]
        case "dict":
            return dict(_unpack(value["items"], copy, seen))
        case "OrderedDict":
            return OrderedDict(_unpack(value["items"], copy, seen))
        case "set":
            return set(_unpack(value["items"], copy, seen))
        case "deque":
            return deque(_unpack(value["items"], copy, seen), value["limit"])
        case "scalar":
            return _unpack_array(value, copy, seen)[()]
        case "array":
            key = id(value["data"] if isinstance(value["data"], torch.Tensor) else value)
            if key not in seen:
                seen[key] = _unpack_array(value, copy, seen)
            return seen[key]
        case "generator":
            return _unpack_generator(_unpack(value["state"], copy, seen))
        case "record":
            return make_record(record_type(value["type"]), _unpack(value["values"], copy, seen))
    raise InputError(f"The saved state holds an unknown kind of value: {value[_KIND]!r}.")


def _unpack_array(value: dict[str, Any], copy: bool, seen: dict[int, np.ndarray]) -> np.ndarray:
    data = value["data"]
    if isinstance(data, list | dict):  # Objects. A long list of them is packed by kind.
        return np.fromiter(_unpack(data, copy, seen), object).reshape(value["shape"])
    raw = bytes.fromhex(data) if isinstance(data, str) else data.cpu().numpy()
    # frombuffer refuses object dtypes, so a file's bytes can never be read as pointers.
    array = np.frombuffer(raw, value["dtype"]).reshape(value["shape"])
    return array.copy() if copy else array


def _unpack_generator(state: dict[str, Any]) -> np.random.Generator:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise InputError(f"Unknown random generator {state['bit_generator']!r}.")
    bits = getattr(np.random, state["bit_generator"])()
    bits.state = state
    return np.random.Generator(bits)

"""Named tuples that compiled code holds by their address.

numba passes a tuple as all the numbers in it, some hundreds for a graph's system, and most of the
time to compile a step would go on those. A *reference* is one pointer to a copy of the tuple,
which lasts as long as the call that made it and never changes. The named tuples inside it are
references too. Compiled code reads a reference's fields by name, and cannot unpack it.
"""

import hashlib
import math
from functools import cache
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_cast,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

T = TypeVar("T", bound=type)

_WORD, _WORD_BYTES = ir.IntType(64), 8


class Reference(types.Type):
    """The numba type of a reference to a named tuple of the type ``plain``."""

    def __init__(self, plain: Any) -> None:
        self.plain, self.instance_class = plain, plain.instance_class
        self.members = [as_reference(member) for member in plain]
        # The name goes into that of every function, so it is kept short.
        digest = hashlib.sha256(repr(plain).encode()).hexdigest()[:16]
        super().__init__(f"{self.instance_class.__name__}_{digest}")

    @property
    def key(self) -> Any:
        return self.instance_class, self.name

    def unify(self, typing_context: Any, other: Any) -> Any:
        """A variable that may hold either this or a plain tuple holds the plain one."""
        return other if other == self.plain else None


def as_reference(kind: Any) -> Any:
    """For the type of a named tuple, that of a reference to it. Any other type stays as it is."""
    return Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


def by_reference(owner: T) -> T:
    """Have Python pass this class of named tuple to kernels as a reference."""
    type_as_tuple = typeof_impl.dispatch(tuple)
    typeof_impl.register(owner, lambda value, context: Reference(type_as_tuple(value, context)))
    return owner


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())

    def from_argument(self, builder: Any, value: Any) -> Any:
        # This lets LLVM read a field before a loop that may need it.
        value.attributes.dereferenceable = _WORD_BYTES * _words(self.fe_type)
        value.attributes.align = _WORD_BYTES
        return value


@cache
def _words(kind: Any) -> int:
    """The fields lie one after another, each in whole words."""
    if isinstance(kind, Reference):
        return sum(_words(member) for member in kind.members)
    context = cpu_target.target_context
    return math.ceil(context.get_abi_sizeof(context.get_value_type(kind)) / _WORD_BYTES)


def _address(context: Any, builder: Any, kind: Reference, start: Any, index: int) -> Any:
    offset = sum(_words(member) for member in kind.members[:index])
    address, member = builder.gep(start, [_WORD(offset)], inbounds=True), kind.members[index]
    if isinstance(member, Reference):
        return address
    return builder.bitcast(address, context.get_value_type(member).as_pointer())


def _load(builder: Any, address: Any) -> Any:
    value = builder.load(address)
    # Otherwise it would have to be read again after every write to an array.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _load_array(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    """Number by number, since LLVM forgets that the parts of a larger load never change."""
    layout = context.data_model_manager[kind]
    array = cgutils.get_null_value(address.type.pointee)
    paths = [[layout.get_field_position(name)] for name in ("nitems", "itemsize", "data")]
    for name in ("shape", "strides"):
        paths += [[layout.get_field_position(name), axis] for axis in range(kind.ndim)]
    for path in paths:
        part = _load(builder, cgutils.gep_inbounds(builder, address, 0, *path))
        array = builder.insert_value(array, part, path)
    return array


def _field(context: Any, builder: Any, kind: Reference, start: Any, index: int) -> Any:
    address, member = _address(context, builder, kind, start, index), kind.members[index]
    if isinstance(member, Reference):
        return address
    if isinstance(member, types.Array):
        return _load_array(context, builder, member, address)
    return _load(builder, address)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        fields = kind.plain.fields
        return kind.members[fields.index(name)] if name in fields else None


@lower_getattr_generic(Reference)
def _read(context: Any, builder: Any, kind: Reference, start: Any, name: str) -> Any:
    index = kind.plain.fields.index(name)
    value = _field(context, builder, kind, start, index)
    return impl_ret_borrowed(context, builder, kind.members[index], value)


@lower_cast(Reference, types.BaseNamedTuple)
def _to_plain(context: Any, builder: Any, kind: Reference, plain: Any, start: Any) -> Any:
    fields = [
        context.cast(builder, _field(context, builder, kind, start, index), member, plain[index])
        for index, member in enumerate(kind.members)
    ]
    return context.make_tuple(builder, plain, fields)


def _store(context: Any, builder: Any, kind: Any, value: Any, address: Any) -> None:
    if not isinstance(kind, Reference):
        builder.store(value, address)
        return
    for index, member in enumerate(kind.members):
        place = _address(context, builder, kind, address, index)
        _store(context, builder, member, builder.extract_value(value, index), place)


def refer_to(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """The value as one of the type ``as_reference(kind)``, for a call that is never inlined."""
    if not isinstance(kind, types.BaseNamedTuple):
        return value
    start = cgutils.alloca_once(builder, _WORD, _words(Reference(kind)))
    _store(context, builder, Reference(kind), value, start)
    return start


def _copy_from_python(kind: Any, source: Any, address: Any, call: Any) -> None:
    """No conversion can fail, since ``kind`` was found from this very object."""
    if isinstance(kind, Reference):
        for index, member in enumerate(kind.members):
            place = _address(call.context, call.builder, kind, address, index)
            _copy_from_python(member, call.pyapi.tuple_getitem(source, index), place, call)
    elif isinstance(kind, types.Array):
        call.pyapi.numba_array_adaptor(source, call.builder.bitcast(address, cgutils.voidptr_t))
    else:
        call.builder.store(call.unbox(kind, source).value, address)


@unbox(Reference)
def _from_python(kind: Reference, source: Any, call: Any) -> Any:
    start = cgutils.alloca_once(call.builder, _WORD, _words(kind))
    _copy_from_python(kind, source, start, call)
    return NativeValue(start, is_error=call.pyapi.c_api_error())

"""Handing a NamedTuple between compiled functions as one pointer.

Numba passes a tuple by value, which for twenty arrays is well over a hundred words a call. That
would cost a sampler more than its arithmetic, and most of its compile time.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    """Numba's type for a pointer to a NamedTuple, whose fields read like the tuple's own."""

    def __init__(self, target: Any) -> None:
        self.target, self.fields, self.instance_class = target, target.fields, target.instance_class
        super().__init__(f"Reference({target.instance_class.__name__})")

    @property
    def key(self) -> Any:
        return self.target


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        pointer = manager.lookup(reference.target).get_value_type().as_pointer()
        super().__init__(manager, reference, pointer)


@infer_getattr
class _ReferenceFields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        return dict(zip(reference.fields, reference.target, strict=True)).get(name)


@lower_getattr_generic(Reference)
def _load_field(context: Any, builder: Any, reference: Reference, pointer: Any, name: str) -> Any:
    index = reference.fields.index(name)
    value = builder.load(cgutils.gep_inbounds(builder, pointer, 0, index))
    return impl_ret_borrowed(context, builder, reference.target[index], value)


def _refer(typing_context: Any, target: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return Reference(target)(target), build


#: In a kernel, ``refer(argument)`` points to a NamedTuple argument until that kernel returns.
refer: Any = intrinsic(_refer)

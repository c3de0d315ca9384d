"""Traced values and control flow, which emit LLVM instructions as Python evaluates them.

A kernel's Python code runs once. It computes with `Value`s, each an int64 or a vector of `LANES`
elements. The body of each `for ... in loop_range(...)` runs once, and becomes a compiled loop.
"""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar

from llvmlite import binding, ir

CPU_FEATURES = binding.get_host_cpu_features()
LANES = 16 if CPU_FEATURES.get("avx512f") else 8 if CPU_FEATURES.get("avx") else 4

BOOL, INT8, INT32, INT64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
FLOAT = ir.FloatType()
FLOAT_VECTOR, INT_VECTOR = ir.VectorType(FLOAT, LANES), ir.VectorType(INT32, LANES)

type Int = Value | int
"""An integer or address: an int where a kernel is called, and a Value while it is traced."""
type Operand = Value | float
type _BinaryOperator = Callable[[Value, Operand], Value]

ir_builder: ContextVar[ir.IRBuilder] = ContextVar("ir_builder", default=None)
"""The builder of the kernel that is being traced, or None."""


def _define_operator(
    integer_opcode: str, float_opcode: str = "", is_reflected: bool = False
) -> _BinaryOperator:
    def emit_operation(self: Value, other: Operand) -> Value:
        left, right = (
            _coerce_operands(other, self) if is_reflected else _coerce_operands(self, other)
        )
        if left.type == FLOAT_VECTOR:
            # "contract" allows fused multiply-adds, and no other fast-math transformation.
            return Value(getattr(ir_builder.get(), float_opcode)(left, right, flags=["contract"]))
        return Value(getattr(ir_builder.get(), integer_opcode)(left, right))

    return emit_operation


def _define_comparison(predicate: str) -> _BinaryOperator:
    def emit_comparison(self: Value, other: Operand) -> Value:
        left, right = _coerce_operands(self, other)
        builder = ir_builder.get()
        compare = builder.fcmp_ordered if left.type == FLOAT_VECTOR else builder.icmp_signed
        return Value(compare(predicate, left, right))

    return emit_comparison


class Value:
    """Wraps `ir_value`, so that Python's operators emit instructions."""

    def __init__(self, ir_value: ir.Value) -> None:
        self.ir_value = ir_value

    __add__ = __radd__ = _define_operator("add", "fadd")
    __mul__ = __rmul__ = _define_operator("mul", "fmul")
    __sub__ = _define_operator("sub", "fsub")
    __rsub__ = _define_operator("sub", "fsub", is_reflected=True)
    __truediv__ = _define_operator("", "fdiv")
    __rtruediv__ = _define_operator("", "fdiv", is_reflected=True)
    __floordiv__ = _define_operator("udiv")
    __rfloordiv__ = _define_operator("udiv", is_reflected=True)
    __and__ = _define_operator("and_")
    __xor__ = _define_operator("xor")
    __lshift__ = _define_operator("shl")
    __rshift__ = _define_operator("ashr")
    __lt__ = _define_comparison("<")
    __gt__ = _define_comparison(">")
    __ge__ = _define_comparison(">=")
    __eq__ = _define_comparison("==")  # type: ignore[assignment]

    def __bool__(self) -> bool:
        raise TypeError("a traced Value has no truth value: use `where` or `switch_cases`")

    def bitcast(self, ir_type: ir.VectorType) -> Value:
        """Reinterpret the bits as `ir_type`, which is FLOAT_VECTOR or INT_VECTOR."""
        return Value(ir_builder.get().bitcast(self.ir_value, ir_type))


def to_value(number: Operand | list[int], ir_type: ir.Type = FLOAT_VECTOR) -> Value:
    """Convert `number`, or a list with one for each lane, to `ir_type`. A Value is unchanged."""
    return number if isinstance(number, Value) else Value(ir.Constant(ir_type, number))


def _coerce_operands(*operands: Operand) -> list[ir.Value]:
    traced_types = (operand.ir_value.type for operand in operands if isinstance(operand, Value))
    ir_type = next(traced_types, FLOAT_VECTOR)
    return [to_value(operand, ir_type).ir_value for operand in operands]


def broadcast(integer: Int, ir_type: ir.VectorType) -> Value:
    """Return `integer` in each lane of `ir_type`, which is FLOAT_VECTOR or INT_VECTOR."""
    convert = ir_builder.get().sitofp if ir_type == FLOAT_VECTOR else ir_builder.get().trunc
    return _splat_scalar(convert(to_value(integer, INT64).ir_value, ir_type.element))


def where(condition: Value | bool, if_true: Operand, if_false: Operand) -> Value:
    """Select `if_true` where `condition` holds, and `if_false` elsewhere."""
    ir_condition = to_value(condition, BOOL).ir_value
    return Value(ir_builder.get().select(ir_condition, *_coerce_operands(if_true, if_false)))


def minimum(left: Operand, right: Operand) -> Value:
    """Return the lower of `left` and `right`. A NaN in `left` propagates."""
    return where(left > right, right, left)


def maximum(left: Operand, right: Operand) -> Value:
    """Return the higher of `left` and `right`. A NaN in `left` propagates."""
    return where(left < right, right, left)


def sqrt(x: Value) -> Value:
    """Return the square root of each lane of `x`."""
    return Value(call_intrinsic(f"llvm.sqrt.v{LANES}f32", FLOAT_VECTOR, x.ir_value))


def call_intrinsic(name: str, return_type: ir.Type, argument: ir.Value) -> ir.Value:
    """Call the LLVM intrinsic `name`, which takes `argument` and returns `return_type`."""
    module, signature = ir_builder.get().module, ir.FunctionType(return_type, [argument.type])
    function = module.globals.get(name) or ir.Function(module, signature, name)
    return ir_builder.get().call(function, [argument])


def shuffle_lanes(first: Value, second: Value, indices: list[int]) -> Value:
    """Return the lanes at `indices` of the concatenation of `first` and `second`."""
    mask = ir.Constant(INT_VECTOR, indices)
    return Value(ir_builder.get().shuffle_vector(first.ir_value, second.ir_value, mask))


def _splat_scalar(scalar: ir.Value) -> Value:
    zeros = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    vector = Value(ir_builder.get().insert_element(zeros, scalar, INT32(0)))
    return shuffle_lanes(vector, vector, [0] * LANES)


def get_pointer(address: Int, index: Int, element_type: ir.Type) -> ir.Value:
    """Return a pointer to element `index` of the array of `element_type` at `address`."""
    builder = ir_builder.get()
    base = builder.inttoptr(to_value(address, INT64).ir_value, element_type.as_pointer())
    return builder.gep(base, [to_value(index, INT64).ir_value], inbounds=True)


def load_int64(address: Int, index: Int = 0) -> Value:
    """Load element `index` of the int64 array at `address`."""
    return Value(ir_builder.get().load(get_pointer(address, index, INT64)))


def load_broadcast(address: Int, index: Int = 0) -> Value:
    """Load element `index` of the float array at `address` into all lanes."""
    return _splat_scalar(ir_builder.get().load(get_pointer(address, index, FLOAT)))


def load_vector(address: Int, index: Int, is_uint8: bool = False) -> Value:
    """Load LANES floats from `index` of the array at `address`, converting them if `is_uint8`."""
    builder, element_type = ir_builder.get(), INT8 if is_uint8 else FLOAT
    pointer_type = ir.VectorType(element_type, LANES).as_pointer()
    pointer = builder.bitcast(get_pointer(address, index, element_type), pointer_type)
    vector = builder.load(pointer, align=1)
    return Value(builder.uitofp(vector, FLOAT_VECTOR) if is_uint8 else vector)


def store_vector(address: Int, index: Int, vector: Operand) -> None:
    """Store `vector` from element `index` of the float array at `address`."""
    builder = ir_builder.get()
    pointer = builder.bitcast(get_pointer(address, index, FLOAT), FLOAT_VECTOR.as_pointer())
    builder.store(to_value(vector).ir_value, pointer, align=1)


def store_first_lane(address: Int, vector: Value) -> None:
    """Store lane 0 of `vector` at `address`."""
    scalar = ir_builder.get().extract_element(vector.ir_value, INT32(0))
    ir_builder.get().store(scalar, get_pointer(address, 0, FLOAT))


def allocate_stack(ir_type: ir.Type, count: int = 1) -> ir.Value:
    """Return a pointer to `count` elements of `ir_type` in the kernel's stack frame."""
    with ir_builder.get().goto_entry_block():
        return ir_builder.get().alloca(ir_type, count)


class Variable:
    """A mutable value that persists across loop iterations. An int `initial_value` is an int64."""

    def __init__(self, initial_value: Int) -> None:
        initial_value = to_value(initial_value, INT64)
        self._pointer = allocate_stack(initial_value.ir_value.type)
        self.value = initial_value

    @property
    def value(self) -> Value:
        return Value(ir_builder.get().load(self._pointer))

    @value.setter
    def value(self, new_value: Value) -> None:
        ir_builder.get().store(new_value.ir_value, self._pointer)


def loop_range(stop: Int, step: int = 1) -> Iterator[Value]:
    """Emit a loop over range(0, `stop`, `step`), and yield its counter once."""
    builder, counter = ir_builder.get(), Variable(0)
    header, body, exit_block = (builder.append_basic_block() for _ in range(3))
    builder.branch(header)
    builder.position_at_end(header)
    builder.cbranch((counter.value < stop).ir_value, body, exit_block)
    builder.position_at_end(body)
    yield counter.value
    counter.value += step
    builder.branch(header)
    builder.position_at_end(exit_block)


def switch_cases(selector: Value, cases: Iterable[int]) -> Iterator[int]:
    """Emit the loop body once for each of `cases`. The one that equals `selector` runs, if any."""
    builder = ir_builder.get()
    exit_block = builder.append_basic_block()
    switch = builder.switch(selector.ir_value, exit_block)
    for case in cases:
        block = builder.append_basic_block()
        switch.add_case(case, block)
        builder.position_at_end(block)
        yield case
        builder.branch(exit_block)
    builder.position_at_end(exit_block)

"""Compiles traced Python functions for the host CPU, and runs lists of calls to them.

A kernel's integer arguments, including those inside tuples, are read at run time, so one
compilation serves models of all sizes. It is specialized on the values of its other arguments.
"""

import ctypes
from collections.abc import Callable, Iterator
from functools import cache, wraps
from itertools import count
from typing import cast

import numpy as np
from llvmlite import binding, ir

from archsweep.core.examples import Array
from archsweep.engine.native.jit.values import (
    CPU_FEATURES,
    INT32,
    INT64,
    Int,
    Value,
    Variable,
    allocate_stack,
    call_intrinsic,
    get_pointer,
    ir_builder,
    load_int64,
    loop_range,
    to_value,
)

type Call = list[Int]
"""A kernel's address, followed by its integer arguments."""
type _Signature = tuple[object, ...]
"""A tuple's class followed by its items: `int` for integers, and a signature for nested tuples."""

# Each kernel takes the address of its arguments, and that of the current record.
_KERNEL_TYPE = ir.FunctionType(ir.VoidType(), [INT64, INT64])
_FLUSH_DENORMALS = 0x8040  # the MXCSR bits that XLA sets too: denormals are 100 times slower
_kernel_ids = count()


def kernel[**P](function: Callable[P, None]) -> Callable[P, Call]:
    """Make `function` return a `Call` for a `CallList`. Another kernel can also call it."""

    @wraps(function)
    def bind_arguments(*arguments: P.args, **_: P.kwargs) -> Call:
        integers: list[Int] = []
        address = _compile_kernel(function, _flatten_arguments(arguments, integers))
        if builder := ir_builder.get():
            buffer = Value(builder.ptrtoint(allocate_stack(INT64, len(integers)), INT64))
            for index, integer in enumerate(integers):
                builder.store(to_value(integer, INT64).ir_value, get_pointer(buffer, index, INT64))
            _emit_call(address, buffer, get_record_address())
        return [address, *integers]

    return bind_arguments


def get_record_address() -> Value:
    """Return the address of the record that the running `CallList` is processing."""
    return Value(ir_builder.get().function.args[1])


class CallList:
    """Runs `calls` in order, once for each record of a table."""

    def __init__(self, calls: list[Call]) -> None:
        words = [word for call in calls for word in (len(call), *call)]
        self._call_table = np.array(words, np.int64)
        self._call_arguments = self._call_table.ctypes.data, len(calls)
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
        self._entry_point = prototype(cast(int, _run_calls(0, 0, 0, 0, 0)[0]))

    def run(self, records: Array) -> None:
        """Run the calls for each row of the int64 table `records`."""
        record_arguments = records.ctypes.data, len(records), records.strides[0]
        self._entry_point((ctypes.c_int64 * 5)(*self._call_arguments, *record_arguments), None)


@kernel
def _run_calls(
    call_table: Int, call_count: Int, records: Int, record_count: Int, record_size: Int
) -> None:
    builder, is_x86 = ir_builder.get(), CPU_FEATURES.get("sse")
    if is_x86:
        saved_mxcsr, new_mxcsr = allocate_stack(INT32), allocate_stack(INT32)
        call_intrinsic("llvm.x86.sse.stmxcsr", ir.VoidType(), saved_mxcsr)
        builder.store(builder.or_(builder.load(saved_mxcsr), INT32(_FLUSH_DENORMALS)), new_mxcsr)
        call_intrinsic("llvm.x86.sse.ldmxcsr", ir.VoidType(), new_mxcsr)
    for index in loop_range(record_count):
        # Each entry of the table is the call's length, the kernel's address and its arguments.
        entry = Variable(call_table)
        for _ in loop_range(call_count):
            _emit_call(load_int64(entry.value, 1), entry.value + 16, records + index * record_size)
            entry.value += 8 * (load_int64(entry.value) + 1)
    if is_x86:
        call_intrinsic("llvm.x86.sse.ldmxcsr", ir.VoidType(), saved_mxcsr)


def _emit_call(address: Int, arguments: Value, record: Value) -> None:
    builder = ir_builder.get()
    function = builder.inttoptr(to_value(address, INT64).ir_value, _KERNEL_TYPE.as_pointer())
    builder.call(function, [arguments.ir_value, record.ir_value])


def _flatten_arguments(arguments: tuple[object, ...], integers: list[Int]) -> _Signature:
    """Append the run-time integers of `arguments` to `integers`, and return the static rest."""
    signature: list[object] = [type(arguments)]
    for argument in arguments:
        if type(argument) is int or type(argument) is Value:
            integers.append(argument)
            signature.append(int)
        elif isinstance(argument, tuple):
            signature.append(_flatten_arguments(argument, integers))
        else:
            signature.append(argument)
    return tuple(signature)


def _unflatten_arguments(signature: _Signature, integers: Iterator[Value]) -> tuple[object, ...]:
    """Invert `_flatten_arguments`, with the traced `integers`."""
    tuple_class, *items = signature
    arguments: list[object] = []
    for item in items:
        if isinstance(item, tuple):
            arguments.append(_unflatten_arguments(item, integers))
        else:
            arguments.append(next(integers) if item is int else item)
    return tuple.__new__(cast(type[tuple[object, ...]], tuple_class), arguments)


@cache
def _compile_kernel(function: Callable[..., None], signature: _Signature) -> int:
    """Trace and compile `function` for `signature`, and return the machine code's address."""
    machine, engine = _get_jit_engine()
    module = ir.Module()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    ir_function = ir.Function(module, _KERNEL_TYPE, f"{function.__qualname__}.{next(_kernel_ids)}")
    builder = ir.IRBuilder(ir_function.append_basic_block())
    body = ir_function.append_basic_block()  # the entry block holds only stack allocations
    builder.branch(body)
    builder.position_at_end(body)
    token = ir_builder.set(builder)
    try:
        integers = (load_int64(Value(ir_function.args[0]), index) for index in count())
        function(*_unflatten_arguments(signature, integers))
    finally:
        ir_builder.reset(token)
    builder.ret_void()

    parsed_module = binding.parse_assembly(str(module))
    parsed_module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
    pass_builder = binding.create_pass_builder(machine, options)
    pass_builder.getModulePassManager().run(parsed_module, pass_builder)
    engine.add_module(parsed_module)
    engine.finalize_object()
    return engine.get_function_address(ir_function.name)


@cache
def _get_jit_engine() -> tuple[binding.TargetMachine, binding.ExecutionEngine]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    cpu_name = binding.get_host_cpu_name()
    machine = target.create_target_machine(cpu_name, CPU_FEATURES.flatten(), jit=True)
    return machine, binding.create_mcjit_compiler(binding.parse_assembly(""), machine)

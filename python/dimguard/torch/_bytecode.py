"""Where in a frame's slots each instruction finds its operands, in any version of Python."""

import dis
import functools
import sys
from types import CodeType
from typing import Any, NamedTuple

# The prefixes of the instructions that never fall through to the next.
_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACK")
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


class Instruction(NamedTuple):
    name: str
    argument: Any
    symbol: str  # An operator's text, such as "+=".
    slot: int  # The raw argument, which for a variable is its slot.
    top: int  # The index of the first free slot. The frame's variables lie below the stack.
    effect: int  # The change in the stack's depth.


def _effect(each: dis.Instruction, *, jump: bool = False) -> int:
    """The run-time stack effect. For a few opcodes, `dis` gives the compiler's count instead."""
    if each.opname == "CALL":
        return -1 - each.argval
    if each.opname in ("PRECALL", "RETURN_GENERATOR"):
        return int(each.opname == "RETURN_GENERATOR")
    return dis.stack_effect(each.opcode, each.arg, jump=jump)


@functools.lru_cache(maxsize=2**12)
def instructions_of(code: CodeType) -> dict[int, Instruction]:
    """Maps each bytecode offset that a trace function can stop at to its instruction."""
    bytecode: Any = dis.Bytecode(code)
    listed = list(bytecode)
    index_by_offset = {each.offset: k for k, each in enumerate(listed)}
    base = len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)
    pending = [(0, base)]
    pending += [(e.target, base + e.depth + 1 + e.lasti) for e in bytecode.exception_entries]
    instructions: dict[int, Instruction] = {}
    while pending:
        offset, top = pending.pop()
        for k in range(index_by_offset[offset], len(listed)):
            each = listed[k]
            if each.offset in instructions:
                break
            fields = each.opname, each.argval, each.argrepr, each.arg or 0, top, _effect(each)
            instructions[each.offset] = Instruction(*fields)
            if each.opcode in _JUMPS:
                pending.append((each.argval, top + _effect(each, jump=True)))
            if each.opname.startswith(_ENDS):
                break
            top += _effect(each)
    if sys.version_info < (3, 12):  # Tracing reports EXTENDED_ARG, not the op that it extends.
        for offset in sorted(instructions, reverse=True):
            if instructions[offset].name == "EXTENDED_ARG":
                instructions[offset] = instructions[offset + 2]
    return instructions

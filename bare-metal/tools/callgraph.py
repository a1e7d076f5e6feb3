"""The call graph of a linked program, for bounding its stack and locating calls that can panic."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from binary import Binary, Instruction, count_register_words


class Call(NamedTuple):
    site: int
    callee: int
    keeps_frame: bool
    is_direct: bool = True


def count_pushed_bytes(i: Instruction) -> int:
    if i.name.startswith(("push", "vpush")) or (i.name.startswith("stmdb") and i.operands.startswith("sp!")):
        return 4 * count_register_words(i.operands)
    subtracted = re.fullmatch(r"sp, (?:sp, )?#(\d+)", i.operands) if i.name.startswith("sub") else None
    stored = re.search(r"\[sp, #-(\d+)\]!", i.operands)
    return int(match[1]) if (match := subtracted or stored) else 0


class CallGraph:
    def __init__(self, binary: Binary) -> None:
        self.binary = binary
        self.frames: dict[int, int] = defaultdict(int)
        self.calls: dict[int, list[Call]] = defaultdict(list)
        self.chains: dict[int, list[int]] = {}
        self.recursive: set[str] = set()
        for i in binary.code.values():
            self.frames[i.function] += count_pushed_bytes(i)
            # A short branch stays within its function, or is the linker's padding.
            if i.name[0] == "b" and not i.name.endswith(".n") and (target := re.match(r"([0-9a-f]+) <", i.operands)):
                address, is_call = int(target[1], 16), i.name == "bl"
                callee = binary.code[address].function
                if callee != i.function or (is_call and address == callee):
                    self.calls[i.function].append(Call(i.address, callee, is_call))
        self.add_indirect_calls()

    def add_indirect_calls(self) -> None:
        """A call through a pointer may reach any function of its module that nothing calls by name."""
        names = self.binary.functions
        modules = {f: re.findall(r"thinrank::(\w+)", name)[:1] for f, name in names.items()}
        indirect_targets = names.keys() - {call.callee for calls in self.calls.values() for call in calls}
        for i in self.binary.code.values():
            if i.name in ("blx", "bx") and i.operands != "lr" and modules[i.function]:
                callees = (f for f in indirect_targets if modules[f] == modules[i.function])
                self.calls[i.function] += (Call(i.address, f, i.name == "blx", is_direct=False) for f in callees)

    def sum_frames(self, chain: list[int]) -> int:
        return sum(self.frames[function] for function in chain)

    def find_deepest_chain(self, function: int, callers: tuple[int, ...] = ()) -> list[int]:
        """The call chain from `function` with the largest total frame size."""
        if function in callers:
            self.recursive.add(self.binary.functions[function])
            return []
        if function not in self.chains:
            candidates = [
                [function] * call.keeps_frame + self.find_deepest_chain(call.callee, (*callers, function))
                for call in self.calls[function]
                if call.is_direct or call.callee not in (*callers, function)
            ]
            self.chains[function] = max([[function], *candidates], key=self.sum_frames)
        return self.chains[function]

    def find_panic_sites(self) -> Iterator[Call]:
        """The calls from thinrank into the parts of `core` that lead to the panic handler."""
        names = self.binary.functions
        panicking = {f for f, name in names.items() if re.search(r"rust_begin_unwind|core::panicking", name)}
        dependencies = {f for f, name in names.items() if re.match(r"<?(core|libm|heapless)::", name)}
        while callers := {f for f in dependencies - panicking if any(c.callee in panicking for c in self.calls[f])}:
            panicking |= callers
        for function in names.keys() - panicking:
            yield from (call for call in self.calls[function] if call.callee in panicking)

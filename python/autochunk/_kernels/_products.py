"""The Triton source of a matrix product within a kernel. `_parts` explains a float32 one."""


def padded(size: int) -> int:
    return max(16, 1 << (size - 1).bit_length())


def runs(depth: int) -> list[tuple[int, int]]:
    """Equal lengths and their starts, with little padding for the 64 + 2 of a `cdist`."""
    step = padded(depth) // 4
    if step < padded(1) or depth > 3 * step:
        return [(padded(depth), 0)]
    return [(step, start) for start in range(0, depth, step)]


def dot(pairs: list[tuple[str, str]], transposed: str, total: str | None, in_parts: bool) -> str:
    """`total` plus the pairs' products."""

    def added(start: str | None, left: str = "", right: str = "") -> str:
        for a, b in pairs:
            start = f"lib.dot({a}{left}, {b}{right}{transposed}, {start})"
        return str(start)

    if not in_parts:
        return added(total)

    def of_order(order: int, start: str | None) -> str:
        for i in range(order + 1):
            start = added(start, f"[{i}]", f"[{order - i}]")
        return str(start)

    # Higher orders are below float32's rounding.
    corrections = of_order(1, f"{of_order(2, None)} * {1 / 256}")
    product = of_order(0, f"lib.if_finite({corrections} * {1 / 256})")
    # The tensor cores round toward zero, which would add up along a deep product.
    return product if total is None else f"{total} + {product}"

"""Integer arithmetic that the standard library lacks."""


def ceil_div(dividend: int, divisor: int) -> int:
    """Divide two integers and round up, without floating-point error.

    >>> ceil_div(7, 2), ceil_div(8, 2)
    (4, 4)
    """
    return -(-dividend // divisor)

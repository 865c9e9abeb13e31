"""A split is named by its part, such as `val`, after its family if it has one: `direct/val`."""


def family(split: str) -> str:
    return split.rpartition("/")[0]


def part(split: str) -> str:
    return split.rpartition("/")[2]


def with_part(split: str, other: str) -> str:
    """The name of another part in the same family, whether or not a benchmark has it."""
    return split.removesuffix(part(split)) + other

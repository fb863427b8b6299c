"""The names of operators and products."""

PRODUCTS = ("A2", "A3", "950", "910", "310P", "310B", "Kirin")


def operator_key(name: str) -> str:
    """The same for every way in which users write an operator's name."""
    return name.lower().removeprefix("aclnn")

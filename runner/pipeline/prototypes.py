"""The prototype by which an operator is called."""

from ...cases.model import Settled
from ...executors.contract.described import Described
from ...executors.contract.operator import Operator
from ...executors.contract.prototype import Prototype
from ..device.install import Install
from ..node.headers import HeaderError, installed_prototype


class Prototypes:
    """Each that a header declares is noted in `recorded` as it is met."""

    def __init__(self, install: Install | None, recorded: dict[str, str]) -> None:
        self._install, self._recorded = install, recorded
        self._installed: dict[str, Prototype | None] = {}

    def of(self, name: str, contract: Operator | None) -> Prototype | None:
        """That of the installed header, else the contract's. Where the two disagree, a call would pass garbage."""
        if name not in self._installed:
            self._installed[name] = self._read(name)
        installed = self._installed[name]
        if contract is None:
            return installed
        if installed and not installed.is_called_like(contract.prototype):
            ours = "case file" if isinstance(contract, Described) else "contract"
            both = f"The header has {installed}\nThe {ours} has {contract.prototype}"
            message = f"{name} was not called: its prototype in the installed header is not the {ours}'s\n{both}"
            raise Settled("harness", message, "prototype")
        return installed or contract.prototype

    def _read(self, name: str) -> Prototype | None:
        try:
            prototype = installed_prototype(self._install, name) if self._install else None
        except HeaderError as error:
            raise Settled("harness", str(error), "prototype") from None
        if prototype is not None:
            self._recorded[name] = str(prototype)
        return prototype

"""Lets case files name any operator that the install declares. Nothing is read until one does."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from ...cases.selection import Selection
from ...common.names import operator_key
from ...common.text import suggest
from ..device.install import Install
from ..device.protocol import NodeError
from ..options import Settings
from .choose import Node, choose_node

if TYPE_CHECKING:
    from ...executors.contract.prototype import Prototype

_OWN_PROTOTYPE = 'To call it without a header, give the file a "prototype".'


def selection_for(settings: Settings) -> Selection:
    return replace(settings.selection(), headers=InstalledHeaders(settings))


@dataclass(frozen=True)
class Uncovered:
    where: str
    declared: int  # how many operators the headers there declare
    names: list[str]  # those that have no contract


@dataclass(frozen=True)
class InstalledHeaders:
    settings: Settings

    @cached_property
    def _node(self) -> Node:
        """The one that the aclnn back end would take, also under a back end that needs none."""
        return choose_node(replace(self.settings, backend="aclnn", device=None))

    def _install(self, op: str) -> Install:
        try:
            install = self._node.install
        except NodeError as error:
            raise ValueError(f'"{op}" has no contract, and no headers can be read: {error} {_OWN_PROTOTYPE}') from None
        assert install is not None
        return install

    def __call__(self, op: str) -> "Prototype | None":
        from .headers import installed_declarations, installed_prototype

        install = self._install(op)
        if found := installed_prototype(install, op):
            return found
        alike = [name for name in installed_declarations(install) if operator_key(name) == operator_key(op)]
        return installed_prototype(install, alike[0]) if alike else None

    def without_contract(self) -> "Uncovered":
        """Raises NodeError."""
        from ...executors.contract.registry import entries
        from .headers import installed_declarations

        assert self._node.install is not None
        declared = installed_declarations(self._node.install)
        return Uncovered(self._where(self._node.install), len(declared), sorted(declared.keys() - entries().keys()))

    def _where(self, install: Install) -> str:
        return "the simulator" if self._node.simulated else f"{install.root} or its custom packages"

    def lacks(self, op: str) -> str:
        from ...executors.contract.registry import entries
        from .headers import installed_declarations

        install = self._install(op)
        where = self._where(install)
        hint = suggest(f"aclnn{operator_key(op)}", [*entries(), *installed_declarations(install)])
        advice = hint or f" ASCEND_CUSTOM_OPP_PATH names custom packages. {_OWN_PROTOTYPE}"
        return f'unknown operator "{op}": it has no contract, and no header of {where} declares it.{advice}'

"""The case files of Huawei's ATK."""

from .files import is_atk, load_atk

__all__ = ["is_atk", "load_atk"]

"""The case files of Huawei's ATK."""

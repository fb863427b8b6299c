"""Families of operators. Each knows the prototype, forms, leeway and rules that its members share."""

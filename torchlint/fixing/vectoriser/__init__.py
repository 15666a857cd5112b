"""Turns a nest of loops over elements into whole-tensor code.

Each loop becomes an axis, and the body is run once, symbolically, on terms that span the axes they depend on. A
variable that adds up across a loop is a sum over that axis. `dependence` then checks that no iteration needed another.
"""

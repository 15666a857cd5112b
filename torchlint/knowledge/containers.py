"""The methods that change a list, set, dict, deque, queue or array, and the calls that use up an iterator."""

ADDS = frozenset({"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "put"})
"""The container then holds their argument, or its elements."""
EDITS = ADDS | {"pop", "popleft", "remove", "clear", "sort", "reverse", "fill"}
CONSUMERS = frozenset({"sum", "min", "max", "any", "all", "list", "tuple", "set", "dict", "sorted", "join", "extend"})

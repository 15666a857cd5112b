"""The methods that change a list, set, dict, deque, queue or array."""

ADDS = frozenset({"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "put"})
"""The container then holds their argument, or its elements."""
EDITS = ADDS | {"pop", "popleft", "remove", "clear", "sort", "reverse", "fill"}

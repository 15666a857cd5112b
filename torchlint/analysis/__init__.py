"""The facts that rules read: what each expression holds, and how often each line runs."""

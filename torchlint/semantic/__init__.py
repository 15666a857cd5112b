"""The facts about one file that all rules share. Each part imports only those before it.

`model` has the terms, `inference` gives every expression a value, `facts` is the door to those, `bindings` links
assignments to reads, `heat` says how often code runs, and `effects` says what it does to the device.
"""

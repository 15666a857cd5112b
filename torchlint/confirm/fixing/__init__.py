"""`confirm --fix`: tries every fix in a run of the user's program, and writes those that the run bears out.

`versions` applies any choice of fixes to the text, `marking` says which values to record, and `runs` runs the program
on that text. `agreement` compares the values and `gains` the counts. `search` finds the fixes that pass both.
"""

"""What the rules' fixes share.

`proofs` says whether a rewrite is right, `editing` turns it into edits, `recipes` holds the rewrites of several rules,
`vectoriser` turns loops into whole-tensor code, and `applying` puts the edits into the text.
"""

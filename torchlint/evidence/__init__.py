"""What a run of `confirm` counts, and the terms in which a rule judges that."""

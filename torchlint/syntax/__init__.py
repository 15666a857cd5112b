"""From text to a tree: parsing, the walk and positions."""

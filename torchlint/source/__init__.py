"""From paths to syntax trees: finding files, decoding, notebooks, parsing, walking and positions."""

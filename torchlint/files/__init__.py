"""From paths to text and back: discovery, decoding, notebooks, limits and safe writes. It needs no libcst."""

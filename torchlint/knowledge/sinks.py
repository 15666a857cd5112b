"""The calls at which a value ends up, by their last names."""

from torchlint.knowledge.names import Names

RECORDERS = Names("log_* add_scalar* update set_postfix set_description info")
"""Called for no result, they keep or show a number, which could as well come a few steps later."""
OUTSIDE = Names("send* write* emit tobytes memoryview *decode convert_ids_to_tokens dump* jsonify *Response")
"""They hand a value to a socket, a file, a response or a tokenizer, and so need it on the CPU now."""
DRAWING = Names("rectangle plot imshow annotate draw_* visuali*")
"""The methods of a canvas or of a plot's axes, and helpers that use those."""

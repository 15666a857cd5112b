"""What a reader of Markdown sees."""

from markdown_it import MarkdownIt

HOSTILE = "a|b `c` <img src=x> [d](e) **f** @team #1"


class Rendered:
    def __init__(self, markdown):
        self.rows, self.marks, self.blocks, self.text, self.outside_code = [], set(), set(), "", ""
        tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
        for before, token in zip([None, *tokens], tokens, strict=False):
            if token.type == "tr_open":
                self.rows.append([])
            if token.type != "inline":
                self.blocks |= {token.type} if token.nesting >= 0 else set()
                continue
            parts = [part for part in token.children if part.nesting >= 0 and part.content != "<br>"]
            self.marks |= {part.type for part in parts} - {"text", "code_inline"}
            self.outside_code += "".join(part.content for part in parts if part.type == "text")
            shown = "".join(part.content for part in parts)
            self.text += shown
            if before.type in ("th_open", "td_open"):
                self.rows[-1].append(shown)

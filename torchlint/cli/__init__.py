"""The `torchlint` command. Each subcommand is the click command of the same name in its own module."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, NoReturn

import click

from torchlint import __version__
from torchlint.driver.loading import import_for_good
from torchlint.errors import UsageError, suggestion

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_COMMANDS = ("check", "confirm", "explain", "profile", "server")
_OWN_OPTIONS = ("-h", "--help", "-V", "--version")
_INTERRUPTED = 130


class _Commands(click.Group):
    """Imports only the subcommand that runs, and takes `check` where none is named."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_for_good(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names_command = args[0] in _COMMANDS + _OWN_OPTIONS if args else ctx.resilient_parsing
        if names_command:
            return super().parse_args(ctx, args)
        is_stray_word = args and args[0].isalpha() and not os.path.lexists(args[0]) and not ctx.resilient_parsing
        if is_stray_word and (hint := suggestion(args[0], _COMMANDS)):
            raise UsageError(f"{args[0]}: No such command, file or directory.{hint}")
        return super().parse_args(ctx, ["check", *args])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        from torchlint.cli.check import check

        own = super().shell_complete(ctx, incomplete)
        if incomplete.startswith("-"):
            flags = check.shell_complete(click.Context(check, ctx), incomplete)
            return list({item.value: item for item in own + flags}.values())
        return own or [CompletionItem(incomplete, type="file")]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from torchlint.cli.check import check

        super().format_options(ctx, formatter)
        with formatter.section("Options of check"):
            options = (option for option in check.params if isinstance(option, click.Option))
            formatter.write_dl([row for option in options if (row := option.get_help_record(ctx))])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, "-V", "--version", message="torchlint %(version)s")
def commands() -> None:
    """Find, explain and fix the Python that keeps a PyTorch GPU waiting.

    `torchlint PATH` is short for `torchlint check PATH`.
    """


def main() -> NoReturn:
    """Run the command. Whatever goes wrong, the user gets a sentence and a status, not a traceback."""
    from torchlint.cli.streams import prepare_streams, tell

    prepare_streams()
    try:
        status = commands.main(prog_name="torchlint", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        status = _INTERRUPTED
    except (UsageError, OSError) as error:
        tell(f"error: {error}")
        status = 2
    except Exception as error:
        if os.environ.get("TORCHLINT_TRACEBACK"):
            raise
        tell(f"error: torchlint raised {type(error).__name__}: {error}. TORCHLINT_TRACEBACK=1 shows where.")
        status = 2
    sys.exit(status if isinstance(status, int) else 0)

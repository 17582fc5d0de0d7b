"""Runs a command, and prints its facts or its one-line error."""

import _thread
import json
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .arguments import build_parser
from .printing import for_json, printable, show

# What a closed terminal, a scheduler or a resource limit sends to end a job.
ENDING_SIGNALS = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGXCPU", "SIGALRM", "SIGUSR1", "SIGUSR2")


def _treat_signals_as_interrupts() -> None:
    """So that they clean up as Ctrl-C does. One that is ignored, as under nohup, stays so."""
    for number in (getattr(signal, name) for name in ENDING_SIGNALS if hasattr(signal, name)):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)

    def resend_if_lost(unraisable: Any) -> None:
        """Python drops an exception that is raised in a finaliser or a callback from C."""
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, _thread.interrupt_main, [signal.SIGTERM]).start()
        else:
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = resend_if_lost


def _fail(message: str, status: int) -> int:
    with suppress(OSError):  # the terminal may be gone
        print(printable(f"centroidal: {message}"), file=sys.stderr)
    return status


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    if argv is None and threading.current_thread() is threading.main_thread():
        _treat_signals_as_interrupts()
    try:
        facts = args.run(args)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except (ValueError, TypeError, OSError, ImportError, OverflowError, MemoryError) as error:
        return _fail(f"error: {error}", 1)
    if args.json:
        print(json.dumps(for_json(facts), default=str))
    else:
        show(facts)
    return 0

"""The game subprocess's entry point. It imports the game lazily, so that an import error is logged too."""

import sys
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

from protocol.session.study_setup import acquire_game_lock
from racer.console import ipc_messages
from racer.console.crash_log import install_crash_handlers, log_crash
from telemetry.errors import InputError


def serve_console(connection: Connection) -> None:
    config: ipc_messages.GameConfig = connection.recv()
    install_crash_handlers(config.study, "the game")
    try:
        from racer.console.game_process import GameServer

        with acquire_game_lock(config.study), ExitStack() as stack:
            connection.send(ipc_messages.LockAcquired())
            GameServer(connection, config, stack).run()
    except BrokenPipeError:  # the console has exited
        return
    except Exception as error:  # stderr is /dev/null in this process
        message = str(error) if isinstance(error, InputError) else log_crash(config.study, "the game", error)
        with suppress(OSError):
            connection.send(
                ipc_messages.GameStopped(f"{error}. {message}" if isinstance(error, OSError) else message)
            )


if __name__ == "__main__":
    serve_console(Connection(int(sys.argv[1])))

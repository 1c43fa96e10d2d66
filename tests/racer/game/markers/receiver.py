"""Run a command alongside a real pylsl receiver, and save its data: receiver.py OUT.json MODE COMMAND...

MODE is "normal", or "killed" or "stopped" for a receiver that fails once samples arrive. LSL broadcasts
on every interface, so this refuses to run unless loopback is the only one.
"""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path


def receive_streams(has_ended, mode):
    import pylsl

    inlets = {}
    for name in ("racer", "racer-markers"):
        while not (matches := pylsl.resolve_byprop("name", name, timeout=1)):
            if has_ended():
                return {}
        inlets[name] = pylsl.StreamInlet(matches[0])
    received = {
        name: {"values": [], "stamps_s": [], "xml": inlet.info(30).as_xml()} for name, inlet in inlets.items()
    }
    for inlet in inlets.values():
        inlet.open_stream(30)
    while True:
        is_over, is_drained = has_ended(), True
        for name, inlet in inlets.items():
            values, stamps_s = inlet.pull_chunk(0.05)
            received[name]["values"] += values
            received[name]["stamps_s"] += stamps_s
            is_drained &= not stamps_s
        if is_over and is_drained:
            return received
        if mode != "normal" and received["racer"]["values"]:
            os.kill(os.getpid(), signal.SIGKILL if mode == "killed" else signal.SIGSTOP)


def main(output_path, mode, *command):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This is not a network namespace with only loopback.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    if mode == "normal":
        game = subprocess.Popen(command)
        Path(output_path).write_text(json.dumps(receive_streams(lambda: game.poll() is not None, mode)))
        return game.wait()
    if (receiver_pid := os.fork()) == 0:
        receive_streams(lambda: False, mode)
    status = subprocess.run(command).returncode
    has_failed, _ = os.waitpid(receiver_pid, os.WNOHANG | os.WUNTRACED)
    Path(output_path).write_text(json.dumps({"has_failed": bool(has_failed)}))
    if mode == "stopped" or not has_failed:
        os.kill(receiver_pid, signal.SIGKILL)
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

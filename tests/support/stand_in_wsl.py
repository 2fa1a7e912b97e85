"""A stand-in for wsl.exe under Wine, whose pipes no Linux program can inherit.

As a program this is the Windows half. It hands its command to `linux_half`, and relays the pipes.
"""

import contextlib
import json
import os
import secrets
import socket
import socketserver
import subprocess
import sys
import threading


@contextlib.contextmanager
def linux_half(drives, path):
    """Yields the value for STAND_IN_WSL. `drives` has a link for each letter, as /mnt has."""
    secret = secrets.token_hex()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            asked = json.loads(self.rfile.readline())
            assert asked["secret"] == secret
            folder = drives / asked["folder"][0].lower() / asked["folder"][3:].replace("\\", "/")
            # A login shell would replace the PATH.
            command = ["-c" if word == "-lc" else word for word in asked["command"]]
            variables = {"PATH": path, "HOME": str(drives)} | asked["variables"]
            pipes = {"stdin": self.connection, "stdout": subprocess.PIPE}
            with subprocess.Popen(command, cwd=folder, env=variables, **pipes) as process:
                self.wfile.write(b"\n")
                for line in process.stdout:
                    self.wfile.write(b"1" + line)
            self.wfile.write(b"0%d\n" % process.returncode)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"{server.server_address[1]} {secret}"
        finally:
            server.shutdown()


def add_random_source(folder):
    """Wine 8 lacks the library from which gRPC's TLS takes random numbers, and gRPC then aborts."""
    source = """
        extern "C" unsigned char SystemFunction036(void*, unsigned long);
        extern "C" __declspec(dllexport) int ProcessPrng(void* bytes, unsigned long long count) {
          return SystemFunction036(bytes, count);
        }
    """
    command = ["x86_64-w64-mingw32-g++", "-shared", "-static", "-xc++", "-", "-ladvapi32", "-o"]
    subprocess.run([*command, folder / "bcryptprimitives.dll"], input=source, text=True, check=True)


def windows_half():
    if "STAND_IN_WSL" not in os.environ:
        sys.stdout.buffer.write("There are no installed distributions.\r\n".encode("utf-16-le"))
        sys.exit(-1)
    assert sys.argv[1] == "--exec"
    port, secret = os.environ["STAND_IN_WSL"].split()
    variables = {name: os.environ[name] for name in os.environ.get("WSLENV", "").split(":") if name}
    asked = {"secret": secret, "command": sys.argv[2:], "folder": os.getcwd()}
    link = socket.create_connection(("127.0.0.1", int(port)))
    link.sendall(json.dumps(asked | {"variables": variables}).encode() + b"\n")
    answers = link.makefile("rb")
    answers.readline()

    def follow_input():
        os.read(0, 1)
        link.shutdown(socket.SHUT_WR)

    threading.Thread(target=follow_input, daemon=True).start()
    for line in answers:
        if line.startswith(b"0"):
            os._exit(int(line[1:]))
        sys.stdout.buffer.write(line[1:])
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    windows_half()

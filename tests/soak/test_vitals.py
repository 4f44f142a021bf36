import socket

import psutil

from tests.soak.vitals import held_by_callers


def test_a_connection_left_open_after_its_caller_has_gone_counts_against_the_server():
    process = psutil.Process()
    before = held_by_callers(process)
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()):
            taken, _ = server.accept()
            held = held_by_callers(process) - before
        with taken:
            assert taken.recv(1) == b""
            assert (held, held_by_callers(process) - before) == (1, 0)

"""Remote workers, behind execnet's own socket server on this machine."""

import os
import signal
import socket
import subprocess
import sys

import pytest

SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
socketserver.execmodel = get_execmodel("thread")
listener = socketserver.bind_and_listen("127.0.0.1:0", socketserver.execmodel)
print(listener.getsockname()[1], flush=True)
socketserver.startserver(listener, loop=True)
"""


@pytest.fixture
def serve(jobs, tmp_path_factory):
    servers = []

    def start(**env):
        server = subprocess.Popen(
            [sys.executable, "-c", SERVER],
            cwd=tmp_path_factory.mktemp("host"),
            env=jobs.environment(env),
            stdout=subprocess.PIPE,
            text=True,
        )
        servers.append(server)
        return server, f"socket=127.0.0.1:{int(server.stdout.readline())}"

    yield start
    for server in servers:
        server.kill()
        server.wait()
        server.stdout.close()


def test_hosts_share_a_run_from_a_controller_without_cann_and_one_may_be_lost(jobs, serve, stand_ins, case_file):
    node = {"ASCEND_HOME_PATH": stand_ins.modern(version="9.1.0"), "CARDS": 2}
    lost, first = serve(**node, ASCEND_RT_VISIBLE_DEVICES="0,1")
    _, second = serve(**node, ASCEND_RT_VISIBLE_DEVICES="2,3")
    args = {"self": {"dtype": "float32", "shape": [2, "$n"]}, "padding": [1, 2]}
    case_file("aclnnReplicationPad1d", [{"id": "n", "matrix": {"n": list(range(1, 601))}, "args": args}])
    hosts = ("--tx", first, "--px", f"id=b//{second}", "--tx", "2*popen//via=b")
    process = jobs.run("cases.json", *hosts, "-v", "-v", env={"ASCEND_HOME_PATH": jobs.folder / "no CANN here"})
    jobs.wait_for(lambda: "[gw0] PASSED" in jobs.logs[process].read_text() or not process.is_alive())
    lost.kill()
    code, output = jobs.finish(process)
    results = jobs.results()
    assert (code, len(results), {result["verdict"] for result in results.values()}) == (0, 600, {"pass"}), output
    assert (jobs.info()["simulated"], jobs.info()["cann"]) == (False, "9.1.0")
    assert any("gw0" in note and "was lost" in note for note in jobs.info()["notes"])
    passes = [line.split() for line in output.splitlines() if " PASSED " in line]
    # The case that the lost host had just finished may be run twice, and the first result stands.
    workers = {words[-1].partition("::")[2]: words[0] for words in reversed(passes)}
    cards = {(workers[name], result["card"]) for name, result in results.items()}
    assert cards == {("[gw0]", 0), ("[gw1]", 0), ("[gw2]", 1)}


def test_hosts_with_different_releases_cannot_share_a_run(jobs, serve, stand_ins, pads):
    hosts = [serve(ASCEND_HOME_PATH=stand_ins.modern(version, version)) for version in ("9.0.0", "9.1.0")]
    code, output = jobs.call(pads, *(f"--tx={spec}" for _, spec in hosts), env={"ASCEND_HOME_PATH": ""})
    assert code == 4 and "cannot share a run" in output and "9.0.0" in output and "9.1.0" in output
    assert not jobs.results() and all(server.poll() is None for server, _ in hosts)


def test_a_host_that_cannot_serve_is_named(jobs, pads):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        code, output = jobs.call(pads, f"--tx=socket={address}")
        assert code == 4 and f"({address}) cannot be started" in output
        code, output = jobs.call(pads, f"--tx=2*socket={address}")
        assert code == 4 and "2*popen//via=" in output


def test_a_worker_that_is_killed_is_replaced_and_costs_no_verdict(jobs, fills):
    process = jobs.run(fills(range(1, 1001)), "-n1", env={"OPCONFORM_SIM_DEVICES": 2})
    jobs.wait_for_results(process, 5)
    (worker,) = jobs.children(process.pid)
    os.kill(worker, signal.SIGKILL)
    code, output = jobs.finish(process)
    results = jobs.results().values()
    assert (code, len(results)) == (0, 1000), output
    assert {(result["verdict"], result["card"]) for result in results} == {("pass", 0)}
    assert "was replaced" in output

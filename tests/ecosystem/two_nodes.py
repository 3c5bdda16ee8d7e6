"""Searches on a Ray cluster of two nodes, and notes what happens. test_ray.py runs it in isolation."""

import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import sprat

RAY = Path(sys.executable).with_name("ray")
ADDRESS = "127.0.0.1:6379"
SETTINGS = {"trials": 6, "folds": 2, "model": "linear", "epochs": 30, "int8": False}


# `ray start` joins a cluster only with the switch that also makes it find its address by a route to a
# public server. So the switch is on for this one process, which is told its address instead.
JOINING_RAY = """
import os
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
from ray._private import services
from ray.scripts.scripts import main
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
services.node_ip_address_from_perspective = lambda address: "127.0.0.1"
main()
"""


def start_node(stack, *arguments):
    program = [RAY] if "--head" in arguments else [sys.executable, "-c", JOINING_RAY]
    command = [*program, "start", "--block", "--node-ip-address=127.0.0.1"]
    command += ["--object-store-memory=200000000", "--disable-usage-stats", *arguments]
    node = stack.enter_context(subprocess.Popen(command, stdout=sys.stderr, start_new_session=True))
    stack.callback(os.killpg, node.pid, signal.SIGKILL)
    return node


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", 6379)) == 0


def loopback_bytes():
    return int(Path("/proc/net/dev").read_text().partition("lo:")[2].split()[0])


def command(folder, *options):
    """The trials and the C of `sprat search`. Each option has its own journal, so that nothing is resumed."""
    arguments = [
        RAY.with_name("sprat"),
        "search",
        "data.npz",
        "--trials=3",
        "--folds=2",
        "--epochs=2",
        "--json",
    ]
    arguments += [f"--out={options[0].strip('-')}.safetensors", *options]
    printed = json.loads(subprocess.run(arguments, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)
    return printed["trials"], hashlib.sha256((folder / printed["c"]).read_bytes()).hexdigest()


def main(folder):
    import ray

    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    x = np.random.default_rng(0).normal(size=(40_000, 256)).astype(np.float32)
    pair, facts = (x, (x[:, 0] > x[:, 1]).astype(np.int64)), {"data_bytes": x.nbytes}

    def scores(**options):
        return [trial.fold_scores for trial in sprat.search(pair, **SETTINGS, **options).trials]

    facts["local"] = scores()
    subprocess.run([RAY, "get-auth-token", "--generate"], check=True, stdout=subprocess.DEVNULL)  # into HOME
    with ExitStack() as stack:
        # The head gets no core. With one, Ray may give it all jobs, and then nothing travels or is lost.
        start_node(stack, "--head", "--num-cpus=0", "--include-dashboard=false", f"--temp-dir={folder}/ray")
        wait_until(is_listening)
        worker = start_node(stack, f"--address={ADDRESS}", "--num-cpus=2")
        with ray.init(ADDRESS):
            wait_until(lambda: len(ray.nodes()) == 2)
        before = loopback_bytes()
        facts["cluster"] = scores(ray=ADDRESS)
        facts["sent_bytes"] = loopback_bytes() - before

        before = loopback_bytes()
        np.savez(folder / "data.npz", x=x[:2000], y=pair[1][:2000])
        facts["command"] = [command(folder, "--ray", ADDRESS), command(folder, "--jobs", "1")]
        facts["command_bytes"] = loopback_bytes() - before

        journal = folder / "journal"

        def results():
            return journal.read_text().count('"result": 0.') if journal.exists() else 0

        def replace_the_node_in_mid_search():
            wait_until(lambda: results() >= 2)
            os.killpg(worker.pid, signal.SIGKILL)
            facts["results_at_kill"] = results()
            start_node(stack, f"--address={ADDRESS}", "--num-cpus=1")

        with ray.init(ADDRESS), ThreadPoolExecutor() as pool:
            replaced = pool.submit(replace_the_node_in_mid_search)
            facts["after_kill"] = scores(ray=ADDRESS, journal=journal)
            replaced.result()
    (folder / "facts.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

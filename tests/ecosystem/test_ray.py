import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from needs import OWN_NETWORK, need

import sprat

pytestmark = pytest.mark.slow

KEPT_AT_HOME = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # Ray even reports that its reports are off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # else it finds its address by a route to a public server
    "RAY_health_check_period_ms": "500",
}


def test_two_nodes_match_the_local_run_share_the_data_and_survive_a_kill():
    need("own network")  # Ray's head reaches outward, whatever it is told
    with tempfile.TemporaryDirectory() as folder:  # short enough for the paths of Ray's sockets
        # Without this file, the head asks cloud metadata services where it is running.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        command = [*OWN_NETWORK, sys.executable, Path(__file__).with_name("two_nodes.py"), folder]
        subprocess.run(command, env=os.environ | KEPT_AT_HOME | {"HOME": folder}, check=True, timeout=300)
        facts = json.loads(Path(folder, "facts.json").read_text())
    print(facts)
    assert (
        facts["local"] == facts["cluster"] == facts["after_kill"] and len(set(map(tuple, facts["local"]))) > 3
    )
    assert facts["results_at_kill"] < np.size(facts["local"])  # so the only node with cores died at work
    on_cluster, at_home = facts["command"]
    assert on_cluster == at_home and facts["command_bytes"] > 2000 * 256 * 4  # its data has travelled
    assert 1 < facts["sent_bytes"] / facts["data_bytes"] < 1.3


def test_an_address_without_a_cluster_is_refused_at_once():
    pair = np.zeros((40, 2)), np.arange(40) % 2
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="ray start"):
            sprat.search(pair, ray=f"127.0.0.1:{unheard.getsockname()[1]}")
    with pytest.raises(ValueError, match="HOST:PORT"):
        sprat.search(pair, ray="local")

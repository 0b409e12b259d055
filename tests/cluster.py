"""A real Ray cluster on the loopback interface: a head without CPUs, and two workers.

Run as a program, it prints its address and lasts until its input ends. A line of input kills
one worker's whole node.
"""

import os
import sys

# The second keeps Ray to loopback, as it does by default on a laptop.
ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def main():
    os.environ.update(ENVIRONMENT)
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with the dashboard and usage reporting off, the head's API server would ask the cloud
    # providers' metadata addresses where it runs. Nothing here needs that server.
    assert callable(Node.start_api_server)
    Node.start_api_server = lambda *_, **__: None
    common = {"node_ip_address": "127.0.0.1", "object_store_memory": 80 * 2**20}
    head = {"num_cpus": 0, "include_dashboard": False, "no_monitor": True}
    cluster = Cluster(True, head_node_args=common | head | {"include_log_monitor": False})
    try:
        nodes = [cluster.add_node(num_cpus=1, wait=False, **common) for _ in range(2)]
        cluster.wait_for_nodes(timeout=120)
        print(f"address {cluster.address}", flush=True)
        for _ in sys.stdin:
            cluster.remove_node(nodes.pop(), allow_graceful=False)
            print("killed", flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main()

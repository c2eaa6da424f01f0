import re


def metric(server, name):
    """The current value of one of the server's metrics."""
    with server.http() as client:
        return float(re.search(rf"^{re.escape(name)} (\S+)$", client.get("/metrics").text, re.M)[1])

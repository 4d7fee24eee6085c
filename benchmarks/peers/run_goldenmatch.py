"""goldenmatch with no settings. Its environment has neither Ray nor any model's client."""

import os
import sys


def stay_offline(event: str, arguments: tuple) -> None:
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print(f"Stopped before {event}{arguments}.", file=sys.stderr, flush=True)
        os._exit(1)  # goldenmatch would catch an exception and go on


if __name__ == "__main__":
    sys.addaudithook(stay_offline)
    import goldenmatch
    import polars

    records = polars.read_csv(sys.argv[1], infer_schema=False)
    result = goldenmatch.dedupe_df(records.drop("id"))
    cluster = list(range(len(records)))
    for found in result.clusters.values():
        for row in found["members"]:
            cluster[row] = min(found["members"])
    records.select("id", cluster=polars.Series(cluster)).write_csv(sys.argv[2])

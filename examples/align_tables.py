"""Align two organisations' pandas tables by Private-ID.

Both get the same list of random identifiers, one for each person whom either knows, with their
own rows beside them. Row i is then the same person in both tables, as joint training or an MPC
tool needs, and neither side can tell which people the other knows too.
"""

from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import pandas as pd
import veilset

SHOP = pd.DataFrame(
    {"email": ["ann@a.example", "Bo@B.example", "cy@c.example"], "spent": [120, 45, 300]}
)
PUBLISHER = pd.DataFrame(
    {"mail": ["bo@b.example", "cy@c.example", "di@d.example"], "views": [3, 8, 1]}
)


def align_tables() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Run both sides over loopback TLS. In real use, each makes its one call on its own machine."""
    secret = veilset.make_secret()
    address: Queue[str] = Queue()

    def record_address(event: veilset.Progress) -> None:
        if event.phase == "listening":
            address.put(event.note)

    with ThreadPoolExecutor() as executor:
        shop = executor.submit(
            veilset.id,
            SHOP,
            column="email",
            kind="email",
            secret=secret,
            listen="127.0.0.1:0",
            progress=record_address,
        )
        publisher = veilset.id(
            PUBLISHER, column="mail", kind="email", secret=secret, connect=address.get(timeout=60)
        )
        return shop.result().rows, publisher.rows


if __name__ == "__main__":
    for owner, table in zip(("The shop", "The publisher"), align_tables(), strict=True):
        print(f"{owner} has:\n{table}\n")

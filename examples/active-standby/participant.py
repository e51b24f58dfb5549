"""Confirms the orders of orchestrator.py, until Ctrl-C.

Taking an order and confirming it are one transaction. Whenever a broker dies, either both have happened, or neither
has and the order comes again.
"""

import contextlib
import os

import waystation

URL = os.environ.get("ACTIVEMQ_URL", "failover:(tcp://127.0.0.1:61616,tcp://127.0.0.1:61617)?randomize=false")


def main() -> None:
    with waystation.connect(URL) as connection:
        for order in connection.consume("orders"):
            number = order.body["order"]
            try:
                with connection.transaction() as transaction:
                    transaction.ack(order)
                    transaction.send(order.reply_to or "replies", {"order": number, "status": "shipped"})
            except (waystation.TransactionRolledBackError, waystation.TransactionUnknownError) as error:
                print(f"order {number} met a takeover: {error}", flush=True)
            else:
                print(f"shipped order {number}", flush=True)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()

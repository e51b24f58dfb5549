"""Places 100 orders, and waits for participant.py to confirm each. Kill the active broker while it runs.

There is no reconnect loop here: the `failover:` URL finds the broker that took over.
"""

import os
import time

import waystation

URL = os.environ.get("ACTIVEMQ_URL", "failover:(tcp://127.0.0.1:61616,tcp://127.0.0.1:61617)?randomize=false")
ORDERS = 100


def main() -> None:
    in_doubt: set[str] = set()
    with waystation.connect(URL) as connection, connection.consume("replies") as confirmations:
        for number in range(1, ORDERS + 1):
            connection.send("orders", {"order": number, "item": "lamp"}, reply_to="replies")
            print(f"placed order {number}", flush=True)

            for confirmation in confirmations:
                seen = confirmation.id in in_doubt
                try:
                    with connection.transaction() as transaction:
                        transaction.ack(confirmation)
                except waystation.TransactionRolledBackError:
                    continue  # the broker died first, and its successor delivers this one again
                except waystation.TransactionUnknownError:
                    in_doubt.add(confirmation.id)  # it died during the commit, so this one may come again
                if not seen:
                    print(f"confirmed order {confirmation.body['order']}", flush=True)
                    if confirmation.body["order"] == number:
                        break
            time.sleep(0.02)  # slowly enough to watch


if __name__ == "__main__":
    main()

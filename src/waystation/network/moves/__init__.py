"""Durable subscriptions and persistent sessions that follow their subscribers from broker to broker.

`moves.py` has the method. These are in the store:

- A durable queue's `stamp`, `connections`, `lineage` and `user`: the order of the copies, and who may have them.
- Its `rivals`, `served_ms` and `overlapped`: where else its messages may have been delivered.
- Its `left` or `held_for`: it is an old copy, or has new messages that wait for a backlog.
- Its `job_due_ms`: until when an old copy stays for a scheduled message that a link brought.
- Its `made_ms`: when it was made, which its stamp need not show.
- Its `entry`, beside `held_for`: it has messages that may be older than their copy.
- `moves/seen/...`: the ids that copies have had during a move, laid out as `audit/` is.
- `moves/lineage/<name>` and `moves/ended/<name>`: a subscription that has left, or ended while a copy might exist.
- `moves/forgotten`: the peers that an operator has forgotten, until they are back.
- `mqtt/used/<client>`: when a session was last opened.
"""

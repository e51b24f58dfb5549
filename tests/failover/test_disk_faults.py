"""Broker processes on a disk that fails, fills, or holds something else."""

import subprocess
import sys

import pytest

import waystation
from tests.failover.helpers import held, send
from tests.support.configuration import shared_store
from tests.support.waiting import wait_until

# Fails one sync when told to. As on Linux, a second try would succeed.
FAULTY_SYNC = """
import errno, os, runpy, sys
real, trigger = os.fdatasync, sys.argv[1]
def fdatasync(descriptor):
    if os.path.exists(trigger):
        os.unlink(trigger)
        raise OSError(errno.EIO, os.strerror(errno.EIO))
    real(descriptor)
os.fdatasync = fdatasync
del sys.argv[1:5]
runpy.run_module("waystation", run_name="__main__")
"""
FAIL_IF_FULL = '<systemUsage><systemUsage sendFailIfNoSpace="true"/></systemUsage>'
OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]


def test_master_whose_sync_fails_confirms_nothing_more_and_makes_way(new_broker, directory, tmp_path):
    active, standby = (new_broker(name).configure(shared_store(directory)) for name in ("active", "standby"))
    active.launcher = [sys.executable, "-c", FAULTY_SYNC, tmp_path / "fail"]
    active.start()
    standby.start(wait=False).await_log("standing by")
    with waystation.connect(active.url) as client:
        client.send("work", "confirmed")
        (tmp_path / "fail").touch()
        with pytest.raises(waystation.ConnectionFailedError):
            client.send("work", "in doubt")
    assert active.process.wait(60) == 1
    assert "Cannot sync the journal" in active.logged()
    assert "Traceback" not in active.logged()
    assert held(standby.await_listening()) in (["confirmed"], ["confirmed", "in doubt"])


@pytest.mark.parametrize("squeezed", [False, True], ids=["by the journal", "by another program"])
def test_full_disk_refuses_sends_and_consuming_makes_room(new_broker, directory, squeezed):
    if subprocess.run([*OWN_MOUNTS, "true"], check=False).returncode:
        pytest.skip("needs user namespaces, to mount a small disk")
    directory.mkdir()
    broker = new_broker().configure(shared_store(directory) + FAIL_IF_FULL)
    broker.launcher = [*OWN_MOUNTS, "sh", "-c", 'mount -t tmpfs -o size=8m disk "$0" && exec "$@"', directory]
    body, sent = "x" * 20_000, 0

    def accepted():
        try:
            return client.send("work", body)
        except waystation.RefusedError as error:
            refusals.append(str(error))

    refusals = []
    with waystation.connect(broker.start().url) as client:
        while accepted():
            sent += 1
            if squeezed and sent == 150:
                filler = f"/proc/{broker.process.pid}/root{directory}/filler"
                with open(filler, "wb", buffering=0) as file:
                    assert file.write(bytes(8 << 20)) < 8 << 20
        assert "the store is full" in refusals[0]
        assert sent >= 150
        with client.consume("work") as consumer:
            for _ in range(sent):
                consumer.receive(30).ack()
        wait_until(accepted, "there is room again")
    assert len(held(broker)) == 1


def test_real_kahadb_is_refused_and_untouched(new_broker, directory):
    old = new_broker("old", reference=True).configure(shared_store(directory)).start()
    send(old, "precious")
    old.kill()
    before = {path.name: path.read_bytes() for path in directory.iterdir()}
    new = new_broker("new").configure(shared_store(directory), 'deleteAllMessagesOnStartup="true"').start(wait=False)
    assert new.process.wait(60) == 1
    assert "KahaDB store" in new.logged()
    assert "staticBridge" in new.logged()
    assert {path.name: path.read_bytes() for path in directory.iterdir()} == before

import pytest

from waystation.store.journal.nfs import judge_mount

MOUNTS = """/dev/vda / ext4 rw,relatime 0 0
filer:/queues /mnt/my\\040queues nfs4 rw,vers=4.2,{options},proto=tcp 0 0
/dev/vdb /mnt/my\\040queues/local xfs rw 0 0
"""


@pytest.mark.parametrize(
    ("options", "complaints"),
    [
        ("hard,lookupcache=none,local_lock=none", []),
        ("hard,local_lock=none", ["without lookupcache=none"]),
        ("soft,lookupcache=none,local_lock=all", ["with local_lock=all", "with soft"]),
    ],
)
def test_mount_options_that_undermine_a_pair_are_named(options, complaints):
    warnings = judge_mount("/mnt/my queues/store", MOUNTS.format(options=options))
    assert [each.partition("mounted ")[2].partition(",")[0] for each in warnings] == complaints


@pytest.mark.parametrize("directory", ["/var/lib/store", "/mnt/my queues2", "/mnt/my queues/local/store"])
def test_local_disk_gets_no_warning(directory):
    assert judge_mount(directory, MOUNTS.format(options="soft")) == []

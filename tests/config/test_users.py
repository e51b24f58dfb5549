"""Users and groups files, as people type them."""

import pytest

from waystation.config.findings import Findings
from waystation.config.users import read_users


@pytest.mark.parametrize(
    ("users", "groups", "warned"),
    [
        ("ann=secret", "staff=ann,someone-else", []),
        ("ann=secret", "staff=Ann", ["there is no user 'Ann'; did you mean 'ann'?"]),
        ('ann="secret"', "staff=ann", ["the quotes around the value of 'ann' are part of it, as in Java"]),
    ],
)
def test_a_slip_that_would_lock_a_user_out_is_warned_of(folder, users, groups, warned):
    findings = Findings()
    read_users(folder.put("users", users), folder.put("groups", groups), findings)
    assert [each.text for each in findings.in_order()] == warned

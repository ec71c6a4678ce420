from shortlist.config.digests import digested
from shortlist.config.settings import Settings


def test_a_newer_setting_counts_only_once_it_is_changed():
    usual = digested(Settings())
    assert usual["top"] == 20 and usual["rules"]["repeat"] == "never" and "evaluation_users" not in usual
    assert digested(Settings(evaluation_users=Settings().evaluation_users)) == usual
    assert digested(Settings(evaluation_users=5)) == usual | {"evaluation_users": 5}
    assert "top" not in digested(Settings(top=3), exclude={"top"})

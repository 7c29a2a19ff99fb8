"""The unvalidated arguments of a run."""

from absrl.training.request import RunRequest


def test_list_user_modules_does_not_import_them():
    request = RunRequest("gym:envs:Lake-v0", method="a.b:learn", settings={"embed_with": "c:f"})

    assert request.list_user_modules() == ["envs", "a.b", "c"]

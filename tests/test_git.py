import pytest

from nistor.git import GitError, GitTimeoutError, run_git


def test_a_failure_has_the_directory_and_the_message_of_git(tmp_path):
    with pytest.raises(GitError, match=f"{tmp_path}: fatal: not a git repository"):
        run_git(tmp_path, "log", env={"GIT_CEILING_DIRECTORIES": str(tmp_path.parent)})


def test_a_command_that_hangs_times_out(tmp_path):
    with pytest.raises(GitTimeoutError, match=r"hang` timed out after 0\.2 s"):
        run_git(tmp_path, "-c", "alias.hang=!sleep 3", "hang", timeout=0.2)


def test_a_missing_git_is_reported(tmp_path):
    with pytest.raises(GitError, match="cannot run git"):
        run_git(tmp_path, "log", env={"PATH": str(tmp_path)})

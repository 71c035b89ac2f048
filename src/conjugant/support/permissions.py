"""Who may open a file that is written, or that takes the place of another."""

import os
import stat
import sys
from contextlib import suppress

from conjugant.errors import WriteError

OWNER_ONLY = stat.S_IRUSR | stat.S_IWUSR


def inherit(descriptor: int, old: os.stat_result, private: bool) -> None:
    """Give a new file the owner, group and mode of the `old` one, as far as the system allows.

    A `private` file loses all access but its owner's, unless it has been set up for a team to update.
    """
    if sys.platform == "win32":
        return  # There a file takes its folder's access list.
    for owner in (old.st_uid, -1):
        with suppress(OSError):
            os.fchown(descriptor, owner, old.st_gid)
            break
    new, mode = os.fstat(descriptor), stat.S_IMODE(old.st_mode)
    if private:
        is_for_team = mode & stat.S_IWGRP and (old.st_uid, old.st_gid) != (os.geteuid(), os.getegid())
        mode &= stat.S_IRWXU | stat.S_IRWXG if is_for_team else stat.S_IRWXU
    if new.st_gid != old.st_gid:
        # What one group was allowed must not pass to another.
        mode = mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    keeps_access = mode & stat.S_IROTH or (mode & stat.S_IRGRP and _may_be_member(old.st_uid, new.st_gid))
    if old.st_uid not in (new.st_uid, 0) and not keeps_access:
        raise WriteError("its owner could no longer open it. Give it a group that you both belong to")
    os.fchmod(descriptor, mode)


def _may_be_member(user: int, group: int) -> bool:
    import pwd

    try:
        account = pwd.getpwuid(user)
    except KeyError:
        return True  # A shared disk may know users that this machine does not.
    return group in os.getgrouplist(account.pw_name, account.pw_gid)


def readers_text(mode: int) -> str:
    """Return a sentence on who can open a private file of this mode."""
    if sys.platform == "win32":
        return "Keep it where you would keep the data."
    if mode & stat.S_IROTH:
        return "This disk cannot keep it from other users."
    readers = "its owner and its group" if mode & stat.S_IRGRP else "its owner"
    return f"Only {readers} can open it; share it as you would the data."

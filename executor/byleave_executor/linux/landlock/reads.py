"""Opens files for a job whose secrets Landlock cannot hide.

To leave a file out, Landlock must leave out its folder, and then nothing new there could be read or run. So
it allows the whole tree, and the cell makes every open for reading. None is left to the kernel, since a
second thread could swap the path after we have read it.
"""

import errno
import os
import re
import stat
import time
from collections.abc import Callable
from contextlib import closing

from byleave_executor.change_log import Spot
from byleave_executor.linux.mounts import held
from byleave_executor.linux.notices import Notice, as_int
from byleave_executor.linux.stand_ins import Served
from byleave_executor.linux.supervised.locate import Locator, fail, is_the_cells
from byleave_executor.linux.supervised.waiting import Waiting
from byleave_executor.linux.supervised.walls import Walls

_LAG_SECS = 2
"""A file's times can lag the clock by this much, where they are coarse."""


class Reads:
    def __init__(
        self,
        walls: Walls,
        served: Served,
        waiting: Waiting,
        secret_names: str,
        catch_up: Callable[[], object],
        lasting: bool,
    ) -> None:
        """Before a file with one of `secret_names` is opened, `catch_up` has the broker look for secrets.

        Many files have such a name, so unless the job is `lasting`, it waits only for the first in each
        folder and for those that are newer. A file that is moved in with its folder keeps its old times.
        """
        self._lasting = lasting
        self._judged: dict[tuple[str, int], float] = {}
        """By a folder's path and inode: the broker has seen its files that are older than this."""
        self._walls, self._served, self._waiting = walls, served, waiting
        self._secret_names = re.compile(secret_names) if secret_names else None
        self._catch_up = catch_up

    def answer(self, notice: Notice) -> None:
        folder, address, flags = notice.open_arguments()
        flags, path = as_int(flags), notice.path(address)
        with closing(Locator(notice, reading=True)) as locator:
            spot = locator.find(folder, path, follow=not flags & os.O_NOFOLLOW)
            if spot.path == "/dev/tty":
                spot = Spot(locator.terminal(), "", "")
            if is_the_cells(spot.path):
                raise fail(errno.EACCES)
            if self._secret_names and self._secret_names.search(spot.name.lower()):
                spot = self._once_judged(spot, locator)
            is_hidden = self._walls.hides(spot.path)
            if is_hidden or spot.path in self._walls.stand_ins:
                locator.handle(spot)  # One that has gone is simply missing.
                if spot.path not in self._walls.stand_ins:
                    raise fail(errno.EACCES)
                return self._served.give(notice, *self._walls.stand_ins[spot.path], flags)
            return self._open(notice, spot, flags)

    def _once_judged(self, spot: Spot, locator: Locator) -> Spot:
        """The very file that the broker has seen. While we hold it, no later one can get its inode."""
        folder = spot.path.rpartition("/")[0], os.fstat(spot.folder).st_ino
        while True:
            with held(os.open(spot.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=spot.folder)) as seen:
                if os.fstat(seen).st_ctime < self._judged.get(folder, 0):  # A rename changes that time too.
                    return Spot(locator.hold(os.dup(seen)), "", spot.path)
                if not self._lasting:
                    self._judged[folder] = time.time() - _LAG_SECS
                self._catch_up()
                if (now := spot.status()) and os.path.samestat(now, os.fstat(seen)):
                    return Spot(locator.hold(os.dup(seen)), "", spot.path)

    def _open(self, notice: Notice, spot: Spot, flags: int) -> None:
        ours = flags | os.O_NOCTTY | os.O_NONBLOCK
        try:
            if spot.name:
                file = os.open(spot.name, ours | os.O_NOFOLLOW, dir_fd=spot.folder)
            else:
                file = os.open(f"/proc/self/fd/{spot.folder}", ours & ~os.O_NOFOLLOW)
        except BlockingIOError:  # Somebody has a lease on it.
            if flags & os.O_NONBLOCK:
                raise
            return self._waiting.add(notice, self.answer)
        with held(file):
            if not flags & os.O_NONBLOCK:
                os.set_blocking(file, True)
                if spot.path.startswith("/") and stat.S_ISFIFO(os.fstat(file).st_mode):
                    return self._waiting.add_reader(notice, file, flags)
            return notice.give(file, flags)

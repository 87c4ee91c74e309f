"""Makes seeded system calls on files in the current folder, and prints each result.

usage: operations.py SEED COUNT
"""
import errno
import os
import random
import stat
import sys

rng = random.Random(int(sys.argv[1]))
NAMES = ["a", "b", "c", "d", "é \udcff"]
held = []


def path():
    parts = [rng.choice(NAMES) for _ in range(rng.choice([1, 1, 1, 1, 2, 2, 3]))]
    odd = rng.randrange(40)
    if odd == 0:
        parts.append("")
    elif odd == 1:
        parts.append(".")
    elif odd == 2:
        parts += ["..", rng.choice(NAMES)]
    elif odd == 3:
        parts.append("n" * 300)
    elif odd == 4:
        return ""
    return "/".join(parts)


def folder():
    return rng.choice(held) if held and rng.randrange(5) == 0 else None


def do_open():
    flags = rng.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR]) | os.O_NONBLOCK
    for flag, odds in [(os.O_CREAT, 2), (os.O_EXCL, 6), (os.O_TRUNC, 4), (os.O_APPEND, 4), (os.O_NOFOLLOW, 6)]:
        if rng.randrange(odds) == 0:
            flags |= flag
    text = b"%d" % rng.randrange(10**rng.randrange(1, 9))
    fd = os.open(path(), flags, rng.choice([0o666, 0o755, 0o600]), dir_fd=folder())
    held.append(fd)
    if len(held) > 4:
        os.close(held.pop(0))
    mode = os.fstat(fd).st_mode
    if not stat.S_ISREG(mode):
        return oct(mode)
    if flags & os.O_ACCMODE == os.O_RDONLY:
        return oct(mode), os.read(fd, 99)
    return oct(mode), os.write(fd, text), os.get_inheritable(fd), os.get_blocking(fd)


def by_descriptor(call, *args):
    return held and call(rng.choice(held), *args)


def mode():
    return rng.choice([0o755, 0o700, 0o750, 0o777])


def do_umask():
    os.umask(rng.choice([0o022, 0o077, 0o002]))


CALLS = 6 * [do_open] + 3 * [
    lambda: os.mkdir(path(), mode(), dir_fd=folder()),
    lambda: os.rename(path(), path(), src_dir_fd=folder(), dst_dir_fd=folder()),
] + 2 * [lambda: os.unlink(path(), dir_fd=folder()), lambda: os.rmdir(path(), dir_fd=folder())] + [
    lambda: os.symlink(path(), path(), dir_fd=folder()),
    lambda: os.link(path(), path(), src_dir_fd=folder(), follow_symlinks=rng.randrange(2) == 0),
    lambda: os.mkfifo(path(), 0o644, dir_fd=folder()),
    lambda: os.truncate(path(), rng.randrange(5)),
    lambda: os.chmod(path(), mode(), dir_fd=folder()),
    lambda: os.chown(path(), os.getuid(), -1, follow_symlinks=rng.randrange(2) == 0),
    lambda: os.utime(path(), (1, rng.randrange(10**9)), follow_symlinks=rng.randrange(2) == 0),
    lambda: os.setxattr(path(), "user.a", b"value", rng.choice([0, os.XATTR_CREATE, os.XATTR_REPLACE])),
    lambda: os.removexattr(path(), "user.a"),
    lambda: by_descriptor(os.fchmod, mode()),
    lambda: by_descriptor(os.utime, (2, 3)),
    do_umask,
]

os.umask(0o022)
for step in range(int(sys.argv[2])):
    which = rng.randrange(len(CALLS))
    try:
        result = CALLS[which]()
    except OSError as e:
        result = errno.errorcode[e.errno], e.filename, e.filename2
    print(step, which, ascii(result), flush=True)

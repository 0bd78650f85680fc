"""Times every operation and built-in kernel through each interface, and prints one table in Markdown.

A cell is the time for one job on the CPU back end, with up to 64 in flight. Every array starts one element
past a cache line, and every interface must give the same bytes.

  Ring, ZeroMQ  a C client on a region
  64 clients    as many C processes on rings, all on that region. Where the daemon cuts a large job into
                pieces, they find them in the cache, and so can seem faster than one client.
  Python        on a region
  Arrays        Python on ordinary arrays, which are copied in and out, one job at a time
  gpuctl        a new process, from files to files in /dev/shm. For "empty" it is `gpuctl status`, the
                start-up alone; for "copy" it is `buffer put` and then `buffer get`.
  memcpy        of as many bytes as the job must read and write
  Peer          the same work in one thread of this process. peers.py has more peers for JUNGFRAU.
"""

import argparse
import importlib
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
FAMILIES = ("basic", "jungfrau", "cms", "brick")
COLUMNS = {
    "ring": "Ring",
    "zeromq": "ZeroMQ",
    "clients": "{clients} clients",
    "regions": "Python",
    "arrays": "Arrays",
    "gpuctl": "gpuctl",
    "memcpy": "memcpy",
}


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    value, unit = (seconds * 1e6, "µs") if seconds < 0.9995e-3 else (seconds * 1e3, "ms")
    return f"{value:.{2 if value < 1 else 1 if value < 10 else 0}f} {unit}"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="matrix", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", metavar="NAME", nargs="*", help="only the rows whose name has one of these")
    parser.add_argument("--size", choices=["small", "large"], help="default: both")
    parser.add_argument("--build", type=Path, default=HERE.parents[2] / "build/release")
    parser.add_argument("--seconds", type=float, default=0.05, help="for each cell (default: %(default)s)")
    parser.add_argument("--clients", type=int, choices=range(1, 65), default=64, metavar="1..64")
    parser.add_argument("--threads", type=int, default=1, help="of the CPU back end (default: 1)")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    sys.path += [str(args.build / "python"), str(HERE.parent)]
    import gpujob
    from interfaces import Bench, Mismatch, Row

    makers = {name: maker for family in FAMILIES for name, maker in importlib.import_module(family).cases()}
    chosen = [name for name in makers if any(part in name for part in args.names or [""])]
    if not chosen:
        sys.exit(f"matrix: no row has such a name; they are {', '.join(makers)}")
    with gpujob.private(backend="cpu", threads=args.threads) as gpu:
        if missing := [name for name in gpu.kernels if name not in makers]:
            sys.exit(f"matrix: no case for {', '.join(missing)}; add one in {HERE}")
        bench = Bench(gpu, args.build.resolve() / "bin", args.seconds, args.clients)
        titles = [title.format(clients=args.clients) for title in COLUMNS.values()]
        print_row("Job", "Size", *titles, "memcpy / ring", "Peer", "Peer / ring")
        print_row("---", *["---:"] * (len(titles) + 4))
        for name in chosen:
            for large in [args.size == "large"] if args.size else [False, True]:
                if not (case := makers[name](gpu, large)):
                    continue
                try:
                    cells = Row(bench, name, case).measure()
                except (Mismatch, OSError, subprocess.CalledProcessError) as error:
                    sys.exit(f"matrix: {name}, {case.size}: {error}")
                limit, peer = cells.get("memcpy"), cells.get("peer")
                print_row(
                    f"`{name}`",
                    case.size,
                    *(duration(cells.get(column)) for column in COLUMNS),
                    f"{limit / cells['ring']:.2f}" if limit else "",
                    f"{case.peer.name} {duration(peer)}" if case.peer else "",
                    f"{peer / cells['ring']:.1f}" if peer else "",
                )


if __name__ == "__main__":
    main()

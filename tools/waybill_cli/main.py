"""The `waybill` command."""

import argparse
import sys
from pathlib import Path

from waybill_cli import local
from waybill_cli.errors import CommandError


def main() -> int:
    parser = argparse.ArgumentParser(prog="waybill")
    commands = parser.add_subparsers(required=True)
    serve = commands.add_parser("serve")
    serve.add_argument("name", choices=local.SERVICES)
    serve.set_defaults(run=lambda args: local.serve(args.name))
    up = commands.add_parser("up")
    up.add_argument("--dir", type=Path, default=Path(".waybill"))
    up.add_argument("--runners", type=int, default=1)
    up.set_defaults(run=lambda args: local.up(args.dir, args.runners))
    demo = commands.add_parser("demo")
    demo.add_argument("--keep", action="store_true")
    demo.set_defaults(run=lambda args: local.demo(args.keep))
    args = parser.parse_args()
    try:
        args.run(args)
    except CommandError as error:
        print(f"waybill: {error}", file=sys.stderr)
        return error.status
    return 0

"""`python -m waybill_cli` is the `waybill` command."""

from waybill_cli.main import main

raise SystemExit(main())

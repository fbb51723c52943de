"""`python -m blur3d`."""

from blur3d.cli import main

if __name__ == "__main__":
    raise SystemExit(main())

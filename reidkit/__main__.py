"""`python -m reidkit` is the `reidkit` command."""

from reidkit.workbench.cli import main

if __name__ == "__main__":
    main()

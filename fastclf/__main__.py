"""`python -m fastclf`."""

from fastclf.cli import run

if __name__ == "__main__":
    run()

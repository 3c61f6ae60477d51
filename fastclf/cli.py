"""The `fastclf` command. Libraries are imported inside commands, so that --help is quick."""

import click


@click.group()
@click.version_option(package_name="fastclf")
def main() -> None:
    """Fast, exact classical classifiers."""


@main.command()
def demo() -> None:
    """Classify handwritten digits, beside scikit-learn."""
    from fastclf._demo import race_on_digits

    click.echo(
        "1,797 images of digits; half train. The first run compiles for some seconds.", err=True
    )
    click.echo(f"{'classifier':24}{'library':14}{'accuracy':>9}{'fit + predict':>15}")
    for entry in race_on_digits():
        timing = f"{1000 * entry.seconds:.2f} ms"
        click.echo(f"{entry.classifier:24}{entry.library:14}{entry.accuracy:9.2%}{timing:>15}")

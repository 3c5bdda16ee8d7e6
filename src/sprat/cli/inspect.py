"""`sprat inspect`."""

from sprat.cli.options import AsJson, Data, Seed, Test
from sprat.cli.printing import as_object, data_text
from sprat.tasks import inspecting
from sprat.tasks.sources.options import DataOptions


def inspect(
    data: Data, *, test: Test = None, seed: Seed = 0, as_json: AsJson = False, options: DataOptions
) -> None:
    """Show how data is understood, and how it would be split."""
    facts = inspecting.inspect(data, options, test, seed)
    print(as_object(facts) if as_json else data_text(facts))

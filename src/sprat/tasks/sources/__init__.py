"""From a path to the parts that are trained and scored on."""

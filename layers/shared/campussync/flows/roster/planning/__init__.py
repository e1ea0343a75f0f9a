"""The stages that work out what a run would change. They write nothing to the target."""

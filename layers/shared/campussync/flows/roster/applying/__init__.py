"""The stages that hold or queue a plan, and carry it out in the target."""

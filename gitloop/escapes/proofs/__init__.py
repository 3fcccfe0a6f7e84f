"""Whether the gate would catch a recorded bug again."""

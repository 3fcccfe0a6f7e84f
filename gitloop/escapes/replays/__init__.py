"""Put bugs into the target's code, and see which of them its tests notice."""

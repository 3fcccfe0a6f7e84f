"""Pull requests on a forge. To add a forge, implement `interface.Forge` in a file here, and name it in `choose`."""

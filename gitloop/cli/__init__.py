"""Parse, call, render. Only this layer prints."""

"""Plans, scheduling and supervision.

A run is a log of events. Its supervisor forks a process for each turn of a task; anyone steers it with an event.
"""

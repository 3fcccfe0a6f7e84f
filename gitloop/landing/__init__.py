"""The queue, the guards, moving the target, rollback and recovery."""

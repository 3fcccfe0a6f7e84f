"""gitloop. The public interface is the command line and the stored formats; these modules are internal."""

__version__ = "0.2.0"
